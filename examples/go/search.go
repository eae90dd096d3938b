// Search stores a matrix, searches it, updates a row and searches again.
package main

import (
	"context"
	"fmt"
	"log"

	"tensord"
	pb "tensord/tensordpb"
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

	var update tensord.Program
	write := &pb.Step{Op: &pb.Step_Write{Write: &pb.Write{Subscripts: []*pb.Subscript{tensord.At(0)}}}}
	update.Store("docs", update.Apply(write, tensord.Stored("docs"), tensord.NewTensor([]float32{0, 2}, 2)))
	if _, err := session.Execute(ctx, &update); err != nil {
		return err
	}
	return printBestRows(ctx, session, []float32{0, 1})
}

func printBestRows(ctx context.Context, session *tensord.Session, query []float32) error {
	var search tensord.Program
	scores := search.Apply(&pb.Step{Op: &pb.Step_Matmul{}}, tensord.Stored("docs"), tensord.NewTensor(query, 2))
	best := search.ApplyN(2, &pb.Step{Op: &pb.Step_TopK{TopK: &pb.TopK{K: tensord.Integer(2)}}}, scores)
	search.Fetch("rows", best[1])
	results, err := session.Execute(ctx, &search)
	if err != nil {
		return err
	}
	rows, err := tensord.Elements[int64](results.Tensors["rows"])
	if err != nil {
		return err
	}
	fmt.Printf("best rows: %d, %d\n", rows[0], rows[1])
	return nil
}
