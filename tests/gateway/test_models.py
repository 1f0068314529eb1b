"""Model names: the list, aliases and pins."""

from tests.support.chat import ask, completion
from tests.support.gateway import verdict
from tests.support.provider import answer, failure

LLAMA = {"name": "meta/llama:8b", "aliases": ["Fast"], "context_window": 8000}


async def listed(gateway):
    return [model.id async for model in gateway.openai.models.list()]


async def test_each_alias_has_an_entry_of_its_own(serve, provider):
    gateway = await serve(provider.config(model=LLAMA | {"capabilities": ["chat", "tools"]}))
    assert await listed(gateway) == ["Fast", "meta/llama:8b"]
    entry = (await gateway.get("/v1/models")).json["data"][0]
    expected = {
        "object": "model",
        "owned_by": "primary",
        "synapass_provider": "primary",
        "synapass_context_window": 8000,
        "synapass_input_cost_per_million": 3,
        "synapass_output_cost_per_million": 15,
        "synapass_capabilities": ["chat", "tools"],
    }
    assert {name: entry[name] for name in expected} == expected


async def test_one_model_is_found_by_any_spelling(serve, provider):
    gateway = await serve(provider.config(model=LLAMA))
    assert (await gateway.openai.models.retrieve("fAST")).id == "Fast"
    assert (await gateway.openai.models.retrieve("meta/llama:8b")).id == "meta/llama:8b"
    assert (await gateway.get("/v1/models/meta/llama:8b")).json["id"] == "meta/llama:8b"
    for unknown in ("slow", "%ff%00"):
        assert verdict(await gateway.get(f"/v1/models/{unknown}")) == (404, "not_found")


async def test_what_cannot_be_routed_is_not_listed(serve, provider):
    gateway = await serve(
        provider,
        provider.config(name="off", status="disabled", model={"name": "at-a-disabled-provider"}),
        provider.config(name="retired", model={"name": "disabled", "status": "disabled"}),
        provider.config(name="keyless", api_key_env="UNSET", model={"name": "without-a-key"}),
    )
    assert await listed(gateway) == ["model"]


async def test_a_model_that_policy_denies_is_not_listed(serve, provider, backup):
    gateway = await serve(provider, backup.config(model=LLAMA), deny={"providers": ["backup"]})
    assert verdict(await gateway.chat(ask(model="Fast"))) == (403, "permission_error")
    assert await listed(gateway) == ["model"]


async def test_an_alias_is_sent_as_the_providers_own_name(serve, provider):
    gateway = await serve(provider.config(model=LLAMA))
    provider.script(completion())
    block = (await gateway.chat(ask(model="fast"))).json["synapass"]
    assert (block["requested_model"], block["routed_model"]) == ("fast", "meta/llama:8b")
    assert provider.requests[0].json["model"] == "meta/llama:8b"


async def test_a_pin_reaches_one_provider_and_no_other(serve, provider, backup):
    gateway = await serve(provider, backup)
    backup.script(completion())
    backup.always(failure(500))
    assert (await gateway.chat(ask(model="backup/model"))).status == 200
    assert (await gateway.chat(ask(model="backup/model"))).status == 502
    assert not provider.requests


async def test_an_unknown_model_is_a_404_that_names_it(gateway):
    refused = await gateway.chat(ask(model="absent"))
    assert verdict(refused) == (404, "not_found") and "absent" in refused.error["message"]


async def test_llama_cpp_is_discovered_with_the_window_that_it_was_started_with(serve, provider):
    listed = {"id": "smol", "meta": {"n_ctx": 512, "n_ctx_train": 8192}}
    provider.script(answer({"data": [listed, {"id": "other", "meta": {"n_ctx": "long"}}]}))
    gateway = await serve(provider.config(models=[]))
    entries = (await gateway.get("/v1/models")).json["data"]
    windows = {entry["id"]: entry.get("synapass_context_window") for entry in entries}
    assert windows == {"smol": 512, "other": None}


async def test_vllm_is_discovered_with_its_window_and_is_free_on_this_machine(serve, provider):
    provider.script(answer({"data": [{"id": "qwen", "max_model_len": 4096}]}))
    gateway = await serve({"name": "rack", "kind": "vllm", "base_url": provider.url})
    [entry] = (await gateway.get("/v1/models")).json["data"]
    assert (entry["synapass_context_window"], entry["synapass_input_cost_per_million"]) == (4096, 0)
    assert "tools" in entry["synapass_capabilities"]
    assert "Authorization" not in provider.requests[0].headers
