"""The description says what the sidecar does. tests/system/test_openapi.py tries many more."""

import pytest
from http_support import alone, answer, ask, play
from jsonschema import Draft202012Validator

FLAGS = "/ofrep/v1/evaluate/flags"


@pytest.mark.parametrize("policy", ["tally", "split"])
async def test_the_description_matches_the_routes_and_the_answers(tmp_path, policy):
    async def check(method, path, **request):
        status, body = await ask(client, method, path.format(experiment="default"), **request)
        response = document["paths"][path][method.lower()]["responses"][str(status)]
        schema = response["content"]["application/json"]["schema"]
        Draft202012Validator({**schema, "components": document["components"]}).validate(body)
        return body

    def described(schema):
        return document["components"]["schemas"][schema]["properties"].keys()

    async with alone(tmp_path, settings={"policy": [policy]}) as (served, client):
        document = await answer(client, "GET", "/openapi.json")
        operations = [each for item in document["paths"].values() for each in item.values()]
        assert {each["operationId"] for each in operations} == served.routes.handlers.keys()
        while not (status := await check("GET", "/status"))["decided"]:
            await play(client, 20, "green")
        choice = await check("POST", "/choose")
        for reward in {}, {**choice, "value": 2}, {"id": "", "value": 1}, {**choice, "value": 1}:
            await check("POST", "/reward", json=reward)
        for path in FLAGS, FLAGS + "/{experiment}":
            for context in {}, {"targetingKey": "a"}:
                await check("POST", path, json={"context": context})
        await check("GET", "/healthz")
        experiments = await check("GET", "/experiments")
    assert choice.keys() == described("Choice") <= described("RewardRequest")
    assert status.keys() <= described("Status") and experiments.keys() == described("Experiments")
    assert experiments["experiments"][0].keys() <= described("StatusWithProgress")
