"""An evaluation of Inspect's with a scripted model."""


def evaluate(folder, monkeypatch, sandbox, *calls):
    """The model makes these calls of tools. Gives the log."""
    import inspect_ai
    from inspect_ai.dataset import Sample
    from inspect_ai.model import ModelOutput, ModelUsage, get_model
    from inspect_ai.scorer import includes
    from inspect_ai.solver import generate, use_tools
    from inspect_ai.tool import bash, bash_session, text_editor

    monkeypatch.setenv("XDG_DATA_HOME", str(folder.parent))
    monkeypatch.chdir(folder)
    said = [ModelOutput.for_tool_call("mockllm", *each) for each in calls]
    said.append(ModelOutput.from_content("mockllm", "found"))
    # Without a count of its own, the scripted model would download a tokenizer.
    said = [each.model_copy(update={"usage": ModelUsage()}) for each in said]
    task = inspect_ai.Task(
        [Sample("Look.", target="found", files={"flag.txt": "the flag"})],
        solver=[use_tools(bash(), text_editor(), bash_session()), generate()],
        scorer=includes(),
        sandbox=sandbox,
    )
    model = get_model("mockllm/model", custom_outputs=said)
    return inspect_ai.eval(task, model, log_dir=str(folder.parent / "logs"), display="none")[0]


def tool_answers(log):
    assert log.status == "success", log.error
    return [each.text for each in log.samples[0].messages if each.role == "tool"]
