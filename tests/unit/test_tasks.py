import asyncio

from cellwall.model.tasks import Tasks, beside


def test_a_failure_spares_the_others_and_no_task_outlives_its_block(caplog):
    ended = []

    async def fail():
        raise ValueError("a fault")

    async def wait(name):
        try:
            await asyncio.Future()
        finally:
            ended.append(name)

    async def main():
        async with Tasks() as tasks:
            (part := Tasks(tasks)).start(fail())
            tasks.start(wait("in the group"))
            async with beside(wait("beside")):
                await part.wait()
            assert (ended, part.count, tasks.count) == (["beside"], 0, 1)
            tasks.start(wait("never begun"))
        tasks.start(wait("too late"))
        assert len(asyncio.all_tasks()) == 1

    asyncio.run(main())
    assert ended == ["beside", "in the group"] and "a fault" in caplog.text
