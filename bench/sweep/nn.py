"""The layers that bench/layers.py does not time. NumPy has none of them."""

FORMULAS = [
    "nn.gelu(tokens)",
    "nn.silu(x_bf16)",
    "nn.normalize(embeddings)",
    "nn.interpolate(images[:8], scale_factor=2, mode='bilinear')",
    "nn.cross_entropy(x, columns)",
    "nn.mse_loss(x, y)",
    "nn.embedding(ids, embeddings)",
    "nn.linear(tokens[:4], a[:, :768], a[0])",
    "nn.scaled_dot_product_attention(heads, heads, heads, is_causal=True)",
]
