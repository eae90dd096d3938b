"""Embeds sentences with all-MiniLM-L6-v2 on a tensord server, and checks PyTorch agrees."""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

import tensord as td
from tensord import nn

NAME = "sentence-transformers/all-MiniLM-L6-v2"
LAYERS, HEADS, WIDTH = 6, 12, 384


def load(session: td.Session, prefix: str = "minilm.") -> dict[str, td.Array]:
    """Downloads the weights, stores them in the session, and returns them by their own names."""
    from huggingface_hub import hf_hub_download

    names = session.import_file(hf_hub_download(NAME, "model.safetensors"), prefix=prefix)
    return {name.removeprefix(prefix): session[name] for name in names}


def embed(weights: Mapping[str, td.Array], tokens: td.Array, mask: td.Array) -> td.Array:
    """Returns a vector of length 1 for each row of token ids. `mask` is 0 for padding."""

    def linear(name: str, x: td.Array) -> td.Array:
        return nn.linear(x, weights[f"{name}.weight"], weights[f"{name}.bias"])

    def norm(name: str, x: td.Array) -> td.Array:
        weight, bias = weights[f"{name}.LayerNorm.weight"], weights[f"{name}.LayerNorm.bias"]
        return nn.layer_norm(x, WIDTH, weight, bias, eps=1e-12)

    def heads(name: str, x: td.Array) -> td.Array:
        split = td.reshape(linear(name, x), (batch, length, HEADS, WIDTH // HEADS))
        return td.permute_dims(split, (0, 2, 1, 3))

    batch, length = tokens.shape
    present = mask != 0
    visible = present[:, None, None, :]
    x = norm(
        "embeddings",
        nn.embedding(tokens, weights["embeddings.word_embeddings.weight"])
        + weights["embeddings.token_type_embeddings.weight"][0, :]
        + weights["embeddings.position_embeddings.weight"][:length, :],
    )
    for layer in (f"encoder.layer.{i}" for i in range(LAYERS)):
        inputs = [heads(f"{layer}.attention.self.{part}", x) for part in ("query", "key", "value")]
        mixed = td.permute_dims(nn.scaled_dot_product_attention(*inputs, visible), (0, 2, 1, 3))
        mixed = linear(f"{layer}.attention.output.dense", td.reshape(mixed, (batch, length, WIDTH)))
        x = norm(f"{layer}.attention.output", mixed + x)
        hidden = nn.gelu(linear(f"{layer}.intermediate.dense", x))
        x = norm(f"{layer}.output", linear(f"{layer}.output.dense", hidden) + x)
    # The mean of the tokens has the direction of their sum.
    return nn.normalize(td.sum(x * present[:, :, None], axis=1))


def in_pytorch() -> Any:
    """Returns the same function as a PyTorch module."""
    import torch
    from transformers import AutoModel

    class Embedder(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.encoder = AutoModel.from_pretrained(NAME, add_pooling_layer=False)

        def forward(self, tokens: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
            x = self.encoder(input_ids=tokens, attention_mask=mask).last_hidden_state
            mean = (x * mask[:, :, None]).sum(1) / mask.sum(1, keepdim=True)
            return torch.nn.functional.normalize(mean)

    return Embedder().eval()


def main() -> None:
    import torch
    from transformers import AutoTokenizer

    sentences = [
        "How do I reset my password?",
        "I forgot my login details and cannot sign in.",
        "The bakery opens at seven.",
    ]
    encoded = AutoTokenizer.from_pretrained(NAME)(sentences, padding=True, return_tensors="np")
    tokens, mask = encoded["input_ids"], encoded["attention_mask"]
    with td.start_server() as server, td.connect(server.address) as session:
        session.define("embed", functools.partial(embed, load(session)), tokens, mask)
        vectors = np.asarray(session.call("embed", tokens, mask))
    for sentence, similarity in zip(sentences, vectors @ vectors[0], strict=True):
        print(f"{similarity:6.3f}  {sentence}")

    with torch.inference_mode():
        expected = in_pytorch()(torch.from_numpy(tokens), torch.from_numpy(mask)).numpy()
    print(f"largest difference from PyTorch: {np.abs(vectors - expected).max():.1e}")
    np.testing.assert_allclose(vectors, expected, rtol=0, atol=1e-4)


if __name__ == "__main__":
    main()
