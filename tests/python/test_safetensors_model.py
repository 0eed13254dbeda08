"""A real model, which is downloaded from the Hugging Face hub."""

from pathlib import Path

import pytest

from checkpoints import assert_same, on_each_device, reference, torch
from headrace.safetensors import load_file, save_file

transformers = pytest.importorskip("transformers")
hub = pytest.importorskip("huggingface_hub")

MODEL = "sentence-transformers/all-MiniLM-L6-v2"


@pytest.fixture(scope="module")
def folder():
    try:
        hub.hf_hub_download(MODEL, "config.json")
        return Path(hub.hf_hub_download(MODEL, "model.safetensors")).parent
    except OSError as error:
        pytest.skip(f"cannot download {MODEL}: {error}")


def outputs(model):
    tokens = torch.randint(30_000, (2, 16), generator=torch.Generator().manual_seed(1))
    with torch.no_grad():
        return {"hidden": model.eval()(tokens.to(model.device)).last_hidden_state}


def model_with(tensors, folder, device):
    model = transformers.AutoModel.from_config(transformers.AutoConfig.from_pretrained(folder))
    assert not model.load_state_dict(tensors, strict=False, assign=True).missing_keys
    return model.to(device)


@on_each_device
def test_outputs_are_identical_from_the_hubs_file_from_shards_and_from_our_save(
    folder, device, tmp_path
):
    original = transformers.AutoModel.from_pretrained(folder).to(device)
    expected = outputs(original)
    assert expected["hidden"].std() > 0.1

    tensors = load_file(folder, device)
    assert_same(tensors, reference.load_file(folder / "model.safetensors"))
    assert_same(outputs(model_with(tensors, folder, device)), expected)

    shards = tmp_path / "shards"
    original.save_pretrained(shards, max_shard_size="20MB")
    assert len(list(shards.glob("*.safetensors"))) > 2
    assert_same(outputs(model_with(load_file(shards, device), folder, device)), expected)

    ours = tmp_path / "ours"
    original.config.save_pretrained(ours)
    save_file(original.state_dict(), ours / "model.safetensors", {"format": "pt"})
    assert_same(outputs(transformers.AutoModel.from_pretrained(ours).to(device)), expected)
