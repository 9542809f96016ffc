import json
import logging

import pytest
from jupyter_events import EventLogger

from cellwall.store.home import Home
from cellwall_server.events import Publisher
from cellwall_server.notebooks import Notebooks


@pytest.mark.parametrize("answer", ["yes", "always", "no", "met"])
def test_every_answer_to_a_request_fits_the_schema(tmp_path, answer):
    logger = EventLogger()
    logger.register_handler(handler := logging.FileHandler(tmp_path / "events"))
    publisher = Publisher(logger, Notebooks(str(tmp_path), Home(tmp_path / "state")))
    publisher.publish({"event": "answered", "sandbox": "s", "answer": answer}, None)
    handler.close()
    assert json.loads((tmp_path / "events").read_text())["answer"] == answer
