"""Random sequences of a user's moves, against a model of one list and one file."""

import tempfile
from pathlib import Path

from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, precondition, rule

from support.kernels import Kernels

NAMES = st.sampled_from(["a", "b c"])
LOOK = "import os; globals().get('items', []), open('file.bin').read() if os.path.exists('file.bin') else ''"


class Session(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.kernels = Kernels(None)
        self.kernels.folder = Path(self.kernels.enter_context(tempfile.TemporaryDirectory()))
        self.kernel = self.kernels.start(preload=[])
        self.state = ([], "")
        self.saved = {}
        self.has_run = False

    def teardown(self):
        with self.kernels:
            self.look()

    def change(self, item):
        self.state, self.has_run = ([*self.state[0], item], self.state[1] + item), True
        return f"items = [*globals().get('items', []), {item!r}]; print({item!r}, end='', file=open('file.bin', 'a'))"

    @rule()
    def look(self):
        self.has_run = True
        assert self.kernel.value(LOOK) == self.state

    @rule(item=st.sampled_from("xyz"))
    def execute(self, item):
        self.kernel.ok(self.change(item))

    @rule(name=NAMES)
    def checkpoint(self, name):
        self.kernel.ok(f"%checkpoint {name}")
        self.saved[name] = self.state

    @precondition(lambda self: self.has_run)
    @rule(name=st.one_of(NAMES, st.just("before-restore")))
    def restore(self, name):
        result = self.kernel.run(f"%restore {name}")
        assert result.code == (None if name in self.saved else "checkpoint_not_found")
        if name in self.saved:
            self.state, self.saved["before-restore"] = self.saved[name], self.state

    @rule()
    def hibernate(self):
        self.kernel.ok("%hibernate")
        assert self.kernel.state == "hibernated"

    @rule()
    def interrupt_a_cell(self):
        request = self.kernel.submit(self.change("i") + "; print('looping', flush=True)\nwhile True: pass")
        self.kernel.printed(request, "looping")
        self.kernel.manager.interrupt_kernel()
        assert self.kernel.finish(request).content["ename"] == "KeyboardInterrupt"

    @rule()
    def interrupt_nothing(self):
        assert self.kernel.ask("interrupt_request", channel="control")["status"] == "ok"

    @rule()
    def restart(self):
        self.kernel.restart()
        self.state, self.has_run = ([], self.state[1]), False


TestSession = Session.TestCase
TestSession.settings = settings(
    max_examples=6, stateful_step_count=25, phases=[Phase.generate], suppress_health_check=list(HealthCheck)
)
