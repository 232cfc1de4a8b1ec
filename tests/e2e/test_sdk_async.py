import asyncio

import numpy as np
import pytest

import backprop

X = np.random.default_rng(0).normal(size=(300, 3))


@pytest.fixture(scope="module")
def line(bp):
    return (
        bp.train(X, X @ [1.0, 2.0, 3.0], model="async-line", preset="plain", hidden=8, epochs=5).wait().name
    )


def run(server, use):
    client = backprop.AsyncClient(server.address)

    async def main():
        async with client:
            return await use(client)

    return asyncio.run(main())


def test_the_whole_job_works_on_asyncio(server, tmp_path):
    async def use(bp):
        job = await bp.train(X, X[:, 0], model="async-job", preset="plain", hidden=4, epochs=7)
        assert [progress.epoch async for progress in job.watch()] == list(range(1, 8))
        version = await job.wait()
        assert sum([len(part) async for part in bp.predict_stream(version, np.tile(X, (200, 1)))]) == 60_000
        assert (await version.export(tmp_path / "m.safetensors")).stat().st_size
        async with bp.learn("async-live", inputs=2, outputs=1, preset="textbook") as net:
            before = await net.step([0, 1], [1])
            assert await net.error([0, 1], [1]) < before.error
        assert (await bp.models.get("async-live")).latest == 1

    run(server, use)


def test_concurrent_callers_get_their_own_answers_whatever_the_others_do(server, bp, line):
    async def use(bp):
        calls = [asyncio.create_task(bp.predict(line, row)) for row in X]
        calls.insert(5, asyncio.create_task(bp.predict(line, [1.0, 2.0])))
        calls.insert(5, asyncio.create_task(bp.predict("async-absent", X[0])))
        await asyncio.sleep(0)
        calls[0].cancel()
        return await asyncio.gather(*calls, return_exceptions=True)

    answers = run(server, use)
    assert isinstance(answers.pop(5), backprop.NotFound)
    assert isinstance(answers.pop(5), backprop.InvalidArgument)
    assert isinstance(answers.pop(0), asyncio.CancelledError)
    np.testing.assert_allclose([a.values[0] for a in answers], bp.predict(line, X[1:]).values, atol=1e-4)


def test_an_error_in_the_middle_of_a_stream_is_the_one_raised(server, line):
    async def use(bp):
        with pytest.raises(backprop.InvalidArgument, match="row 20001"):
            await bp.datasets.upload([{"a": 1.5}] * 20_000 + [{"a": float("inf")}])
        for _ in range(10):
            with pytest.raises(backprop.NotFound):
                await bp.predict("async-absent", np.zeros((1_000_000, 3)))

    run(server, use)
