import subprocess
import sys

# In a process of its own, since importing autogen changes what kernels show.
PROGRAM = """
import asyncio
from autogen_core import CancellationToken
from autogen_core.code_executor import CodeBlock
from autogen_ext.code_executors.jupyter import JupyterCodeExecutor

async def main():
    async with JupyterCodeExecutor(kernel_name="sandboxed-python", output_dir=".") as executor:
        block = CodeBlock("open('out.csv', 'w').write('a,b');", "python")
        result = await executor.execute_code_blocks([block], CancellationToken())
        print(result.output, len(result.output_files))

asyncio.run(main())
"""


def test_the_artifact_card_reaches_the_model_as_text(folder):
    told = subprocess.check_output([sys.executable, "-c", PROGRAM], cwd=folder, text=True)
    assert told.startswith("1 file written in the sandbox") and "out.csv" in told
    assert "{" not in told and told.endswith(" 0\n")
