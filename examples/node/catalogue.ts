// Loads products into a table, changes them, and searches with a filter.

import { Client, Dtype, Tensor } from "tensord";

using client = new Client();
await using session = await client.open("shop");

const products = session.table<string>("products");
await products.upsert(["mug-1", "mug-2", "mug-3", "lamp-1"], {
  title: ["Enamel mug", "Travel mug", "Espresso cup", "Desk lamp"],
  brand: ["acme", "acme", "crema", "lumo"],
  price: [39.5, 14, 6, 24],
  vec: Tensor.of(Dtype.F32, Float32Array.of(1, 0, 0.9, 0.1, 0.8, 0.2, 0.6, 0.8), [4, 2]),
});
await products.upsert(["mug-1"], { price: 7.5 });
await products.delete(["mug-2"]);

const hits = await products.search("vec", Float32Array.of(1, 0), {
  k: 5,
  metric: "cosine",
  where: "price < most and isin(brand, brands)",
  parameters: { most: 30, brands: ["acme", "lumo"] },
  columns: ["title", "price"],
});
const scores = hits.scores.elements(Dtype.F32);
const titles = hits.column("title").elements(Dtype.STRING);
const prices = hits.column("price").elements(Dtype.F64);
for (const [i, key] of hits.keys.entries()) {
  console.log(`${scores[i].toFixed(2)} ${key}: ${titles[i]}, ${prices[i].toFixed(2)}`);
}
