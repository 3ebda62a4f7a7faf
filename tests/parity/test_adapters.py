"""Models of the PEFT library: the job holds the adapter, and knows the base by its checksum."""

import peft
import pytest
import torch
import transformers
from safetensors.torch import load_file

from tests.scripts.in_process import SAMPLES, OwnJob, package_module, plain_result

IDS = torch.randint(1, 50, (SAMPLES, 6), generator=torch.Generator().manual_seed(0))


def base_model(seed=0, head_seed=0):
    torch.manual_seed(seed)
    sizes = {"vocab_size": 2000, "n_embd": 32, "n_layer": 2, "n_head": 2, "pad_token_id": 0}
    dropouts = {"resid_pdrop": 0, "embd_pdrop": 0, "attn_pdrop": 0}
    model = transformers.GPT2ForSequenceClassification(transformers.GPT2Config(**sizes, **dropouts))
    torch.manual_seed(head_seed)
    model.score.reset_parameters()
    return model


def lora(**options):
    options = {"r": 2, "lora_alpha": 4, "task_type": "SEQ_CLS", "fan_in_fan_out": True} | options
    return peft.LoraConfig(target_modules=["c_attn", "c_fc"], **options)


def with_loss(model):
    return model, lambda indices, step: (model(IDS[indices]).logits - 1).square().sum()


def adapted(config=None, **seeds):
    return with_loss(peft.get_peft_model(base_model(**seeds), config or lora()))


def bytes_in(folder):
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())


def with_unfrozen_norm():
    model, loss = adapted()
    model.base_model.model.transformer.ln_f.requires_grad_(True)
    return model, loss


def added_by_transformers():
    model = base_model()
    model.add_adapter(lora(task_type=None))
    return with_loss(model)


@pytest.mark.parametrize("make", [adapted, with_unfrozen_norm, added_by_transformers])
def test_the_export_is_an_adapter_folder(shoal, make):
    own, (model, loss) = OwnJob(shoal), make()
    with own.join(model) as job:
        for batch in job:
            job.backward(loss(batch.indices, batch.step), count=len(batch.indices))
    own.process.wait()
    torch.testing.assert_close(dict(model.state_dict()), plain_result(*make()))
    folder = own.run.path / "model"
    assert {file.name for file in folder.iterdir()} == {
        "adapter_config.json",
        "adapter_model.safetensors",
    }
    loaded = peft.PeftModel.from_pretrained(base_model(), folder)
    torch.testing.assert_close(loaded(IDS).logits, model(IDS).logits)
    assert not torch.allclose(base_model()(IDS).logits, model(IDS).logits, atol=0.01)
    assert bytes_in(own.run.path / "checkpoints") < 4 * base_model().num_parameters() / 10


def test_an_adapter_that_peft_computes_leaves_the_base_out_too(shoal, caplog):
    config = peft.PromptTuningConfig(task_type="SEQ_CLS", num_virtual_tokens=2)
    model, loss = adapted(config)
    exported = OwnJob(shoal).train(model, loss)
    trained = {name: value for name, value in model.named_parameters() if value.requires_grad}
    assert "will be no adapter folder" in caplog.text
    assert all(torch.equal(exported[name], value) for name, value in trained.items())
    assert not any(".h.0." in name for name in exported)


def test_a_resume_needs_the_same_base_and_scale_but_not_the_same_new_head(shoal, programs):
    package = package_module(programs)
    first, (model, loss) = OwnJob(shoal), adapted()
    with first.join(model) as job:
        for batch in job:
            if batch.step == 3:
                break
            job.backward(loss(batch.indices, batch.step), count=len(batch.indices))
    first.process.wait(1)
    for other, cause in [
        (adapted(seed=1), "base"),
        (adapted(lora(use_rslora=True)), "use_rslora"),
        (adapted(lora(lora_alpha=8)), "adapter_config"),
    ]:
        refused = OwnJob(shoal, run=first.run)
        with pytest.raises(package.Error, match=cause):
            refused.train(*other)
        refused.process.wait(2)
    resumed, (model, loss) = OwnJob(shoal, run=first.run), adapted(head_seed=1)
    with resumed.join(model) as job:
        for batch in job:
            job.backward(loss(batch.indices, batch.step), count=len(batch.indices))
    resumed.process.wait()
    expected, expected_loss = adapted()
    plain_result(expected, expected_loss)
    saved = load_file(first.run.path / "model/adapter_model.safetensors")
    torch.testing.assert_close(saved, peft.get_peft_model_state_dict(expected))


@pytest.mark.parametrize("change", ["merge", "unfreeze", "merge_in_evaluate"])
def test_a_change_of_the_base_is_refused(shoal, change):
    # In bf16, merging changes a value by no more than rounding could.
    model, loss = with_loss(peft.get_peft_model(base_model().bfloat16(), lora()))

    def changing_loss(indices, step):
        if change == "merge" and step == 2:
            model.merge_adapter()
        if change == "unfreeze":
            model.base_model.model.transformer.ln_f.requires_grad_(True)
        return loss(indices, step)

    message = OwnJob(shoal).refusal(model, changing_loss, evaluate=lambda m: m.merge_adapter())
    assert "frozen base" in message
