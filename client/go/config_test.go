package tensord

import (
	"os"
	"strings"
	"testing"
)

func TestOnlyThisMachineIsLocal(t *testing.T) {
	table, err := os.ReadFile("../../tests/languages/local.txt")
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(table)) {
		if row := strings.Fields(line); row[0] != "#" && isLocal(row[1]) != (row[0] == "yes") {
			t.Errorf("isLocal is wrong for: %s", line)
		}
	}
}
