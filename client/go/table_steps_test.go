package tensord

import (
	"testing"

	pb "tensord/tensordpb"
)

func TestLocalRowsAreTheStepsResultsInOrder(t *testing.T) {
	var p Program
	table := p.Table("t")
	got := table.Get([]int{1}, "b", "key", "a")
	page := table.Scan(ScanOptions{Columns: []string{"a"}})
	hits := table.Search("vec", []float32{1}, SearchOptions{Columns: []string{"a"}})
	for i, want := range [][]string{
		{got.Found.name, got.Keys.name, got.Columns["b"].name, got.Columns["a"].name},
		{page.Keys.name, page.Columns["a"].name},
		{hits.Scores.name, hits.Keys.name, hits.Columns["a"].name},
	} {
		assertEqual(t, p.body.Steps[i].Outputs, want, p.err)
	}
}

func TestTheFirstBadValueFailsAProgramAndOneThatDefinesIt(t *testing.T) {
	var p, outer Program
	p.Table("t").Count("x < most", Params{"most": struct{}{}})
	p.Table("t").UpsertStructs(nil)
	outer.Define("p", &p)
	for _, program := range []*Program{&p, &outer} {
		_, err := new(Session).Execute(t.Context(), program)
		assertFails(t, err, "DTYPE_UNSUPPORTED", `parameter "most"`)
	}
}

func TestAnEmptyBatchDoesNotSettleTheWidthOfAColumn(t *testing.T) {
	added, err := Table{}.UpsertStructs(t.Context(), []item{})
	assertEqual(t, added, 0, err)
	assertEqual(t, upsert([]string{}, Columns{"vec": [][3]float32{}}).isEmptyBatch(), false, nil)
	assertEqual(t, upsert([]string{"a"}, Columns{"vec": [][]float32{}}).isEmptyBatch(), false, nil)
}

func TestStagingLeavesTheProgramFitToRunAgain(t *testing.T) {
	var p Program
	half := make([]byte, chunkBytes/2)
	p.Table("t").Upsert([]int{1}, Columns{"a": [][]byte{half}, "b": [][]byte{half}})
	request := &pb.ExecuteRequest{Program: &p.body}
	staged := stage(request)
	name := request.Program.Steps[0].Inputs[2].GetStored()
	assertEqual(t, staged, map[string]Tensor{name: NewTensor(half, 1, chunkBytes/2)}, nil)
	assertEqual(t, p.body.Steps[0].Inputs[2].GetLiteral().GetData(), half, nil)
}
