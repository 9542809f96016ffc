import os

import pytest


def message_to(kernel, msg_type, content, buffers=None, **options):
    return kernel.finish(kernel.send(msg_type, content, buffers=buffers, **options), replied=False)


@pytest.mark.microvm
def test_a_comm_carries_binary_buffers_both_ways(kernel):
    kernel.ok("""
def opened(comm, _):
    comm.on_msg(lambda m: comm.send(m["content"]["data"], buffers=[bytes(b)[::-1] for b in m["buffers"]]))
get_ipython().kernel.comm_manager.register_target("echo", opened)
""")
    message_to(kernel, "comm_open", {"comm_id": "one", "target_name": "echo", "data": {}})
    kernel.ok("pass")
    buffers = [os.urandom(3 << 20), b"", b"\0"]
    result = message_to(kernel, "comm_msg", {"comm_id": "one", "data": {"n": 1}}, buffers)
    (echo,) = [each for each in result.messages if each["msg_type"] == "comm_msg"]
    assert echo["content"]["data"] == {"n": 1}
    assert [bytes(each)[::-1] for each in echo["buffers"]] == buffers
    assert kernel.ask("comm_info_request", {"target_name": "echo"})["comms"] == {
        "one": {"target_name": "echo"}
    }
    message_to(kernel, "comm_close", {"comm_id": "one", "data": {}})
    assert kernel.ask("comm_info_request", {"target_name": "echo"})["comms"] == {}


def update(model, **state):
    return {"comm_id": model, "data": {"method": "update", "state": state, "buffer_paths": []}}


def test_a_widget_follows_both_the_page_and_the_kernel(kernel):
    result = kernel.ok("import ipywidgets as w; slider = w.IntSlider(3); slider")
    model = result.of("execute_result")[0]["data"]["application/vnd.jupyter.widget-view+json"]["model_id"]
    assert (
        next(each for each in result.of("comm_open") if each["comm_id"] == model)["data"]["state"]["value"]
        == 3
    )
    message_to(kernel, "comm_msg", update(model, value=7))
    assert kernel.value("slider.value") == 7
    assert kernel.ok("slider.value = 9").of("comm_msg")[0]["data"]["state"] == {"value": 9}


def test_a_cell_can_await_a_widget(kernel, needs_ipykernel_7):
    model = kernel.value("import asyncio, ipywidgets as w; box = w.IntText(); box.model_id")
    request = kernel.submit("""
changed = asyncio.get_running_loop().create_future()
box.observe(lambda change: changed.set_result(change.new), "value")
print("waiting", flush=True)
await changed
""")
    kernel.printed(request, "waiting")
    kernel.send("comm_msg", update(model, value=5))
    assert kernel.finish(request).value == 5
