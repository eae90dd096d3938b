// Search stores a matrix, searches it, updates a row and searches again.
package main

import (
	"context"
	"fmt"
	"log"

	"tensord"
)

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	client, err := tensord.NewClient(tensord.ConfigFromEnv())
	if err != nil {
		return err
	}
	defer client.Close()
	session, err := client.Open(ctx, "")
	if err != nil {
		return err
	}
	defer session.Close()

	docs := tensord.NewTensor([]float32{1, 0, 0, 1, 0.6, 0.8}, 3, 2)
	if _, err := session.Upload(ctx, "docs", docs); err != nil {
		return err
	}
	if err := printBestRows(ctx, session, []float32{0, 1}); err != nil {
		return err
	}
	if _, err := session.Eval(ctx, "docs[0] = [0, 2]", nil); err != nil {
		return err
	}
	return printBestRows(ctx, session, []float32{0, 1})
}

func printBestRows(ctx context.Context, session *tensord.Session, query []float32) error {
	q := tensord.NewTensor(query, 2)
	results, err := session.Eval(ctx, "top_k(docs @ q, 2).indices", tensord.Inputs{"q": q})
	if err != nil {
		return err
	}
	rows, err := tensord.Elements[int64](results.Values[0])
	if err != nil {
		return err
	}
	fmt.Printf("best rows: %d, %d\n", rows[0], rows[1])
	return nil
}
