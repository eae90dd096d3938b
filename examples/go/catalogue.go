// Catalogue loads products into a table, changes them, and searches with a filter.
package main

import (
	"context"
	"fmt"
	"log"

	"tensord"
)

type Product struct {
	Key, Title, Brand string
	Price             float64
	Vec               []float32
}

func main() {
	ctx := context.Background()
	client := must(tensord.NewClient(tensord.ConfigFromEnv()))
	defer client.Close()
	session := must(client.Open(ctx, "shop"))
	defer session.Close()

	products := session.Table("products")
	must(products.UpsertStructs(ctx, []Product{
		{"mug-1", "Enamel mug", "acme", 39.5, []float32{1, 0}},
		{"mug-2", "Travel mug", "acme", 14, []float32{0.9, 0.1}},
		{"mug-3", "Espresso cup", "crema", 6, []float32{0.8, 0.2}},
		{"lamp-1", "Desk lamp", "lumo", 24, []float32{0.6, 0.8}},
		{"lamp-2", "Floor lamp", "lumo", 89, []float32{0.7, 0.7}},
	}))
	must(products.Upsert(ctx, []string{"mug-1"}, tensord.Columns{"price": 7.5}))
	must(products.Delete(ctx, []string{"mug-2"}))

	hits := must(products.Search(ctx, "vec", []float32{1, 0}, tensord.SearchOptions{
		K:       5,
		Metric:  tensord.Cosine,
		Where:   "price < most and isin(brand, brands)",
		Params:  tensord.Params{"most": 30, "brands": []string{"acme", "lumo"}},
		Columns: []string{"title", "price"},
	}))
	type Hit struct {
		Product
		Score float32
	}
	for _, hit := range must(tensord.Structs[Hit](hits)) {
		fmt.Printf("%.2f %s: %s, %.2f\n", hit.Score, hit.Key, hit.Title, hit.Price)
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
