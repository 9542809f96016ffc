"""PyPI's jupyter_kernel_test, which checks every message against the protocol's schemas."""

import asyncio
from typing import ClassVar

import jupyter_kernel_test
import pytest

from cellwall.client.control import ControlClient
from cellwall.model import control_calls as api
from cellwall.store.home import Home
from support.kernels import PATIENCE, SANDBOX, STOCK
from support.microvm import MICROVM_KERNEL


class Samples:
    language_name = "python"
    file_extension = ".py"
    code_hello_world = "print('hello, world')"
    code_stderr = "import sys; print('oh no', file=sys.stderr)"
    completion_samples: ClassVar = [{"text": "zi", "matches": {"zip"}}]
    complete_code_samples: ClassVar = ["1", "def f():\n    pass\n\n"]
    incomplete_code_samples: ClassVar = ["print('''open", "def f():\n    pass"]
    invalid_code_samples: ClassVar = ["import = 7q"]
    code_page_something = "zip?"
    code_generate_error = "raise ValueError('no')"
    code_execute_result: ClassVar = [{"code": "1+2+3", "result": "6"}, {"code": "'é' * 2", "result": "'éé'"}]
    code_display_data: ClassVar = [
        {"code": "from IPython.display import *; display(HTML('<b>x</b>'))", "mime": "text/html"},
        {"code": "from IPython.display import *; display(Math('x'))", "mime": "text/latex"},
    ]
    code_history_pattern = "1?2*"
    # Its test of "range" fails on the stock kernel too: IPython numbers the present session 0 there.
    supported_history_operations = ("tail", "search")
    code_inspect_sample = "zip"
    code_clear_output = "from IPython.display import clear_output; clear_output()"


class TestStock(Samples, jupyter_kernel_test.KernelTests):
    kernel_name = STOCK


class TestGvisor(Samples, jupyter_kernel_test.KernelTests):
    kernel_name = SANDBOX


@pytest.mark.thorough
class TestGvisorHibernating(TestGvisor):
    def execute_helper(self, *arguments, **options):
        result = super().execute_helper(*arguments, **options)
        asyncio.run(ControlClient.find(Home.current(), self.km.kernel_id).call(api.Hibernate()))
        return result


@pytest.mark.usefixtures("microvm")
class TestMicrovm(Samples, jupyter_kernel_test.KernelTests):
    kernel_name = MICROVM_KERNEL

    def execute_helper(self, *arguments, **options):
        return super().execute_helper(*arguments, **options | {"timeout": PATIENCE})


class TestGvisorWelcome(jupyter_kernel_test.IopubWelcomeTests):
    kernel_name = SANDBOX
    support_iopub_welcome = True
