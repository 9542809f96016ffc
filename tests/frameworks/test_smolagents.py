"""A CodeAgent with a scripted model."""

import os

from smolagents import ChatMessage, CodeAgent, Model, tool

from cellwall.integrations.smolagents import CellwallExecutor


class Scripted(Model):
    def __init__(self, *programs):
        super().__init__()
        self.programs = list(programs)

    def generate(self, messages, **options):
        return ChatMessage("assistant", f"Thought: on.\n<code>\n{self.programs.pop(0)}\n</code>")


@tool
def double(number: int) -> int:
    """Doubles a number.

    Args:
        number: Any.
    """
    return 2 * number


@tool
def account(name: str) -> str:
    """Uses a credential.

    Args:
        name: Whose.
    """
    return f"{name} has {len(os.environ['BANK_KEY'])}"


def test_its_code_runs_in_the_sandbox_with_tools_on_either_side(shared, monkeypatch):
    monkeypatch.setenv("BANK_KEY", "12345")
    model = Scripted(
        "import os, socket\nx = double(start); print(socket.gethostname(), 'BANK_KEY' in os.environ)",
        "1 / 0",
        "final_answer((x, account('ada')))",
    )
    executor = CellwallExecutor(shared, host_tools=["account"])
    agent = CodeAgent([double, account], model, executor=executor, verbosity_level=-1)
    assert agent.run("Go.", additional_args={"start": 21}) == (42, "ada has 5")
    _, first, second, _ = agent.memory.steps
    assert "sandbox False" in first.observations and "ZeroDivisionError" in str(second.error)
