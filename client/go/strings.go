package tensord

import (
	"encoding/binary"
	"math"
)

// A string travels as its length, in this many bytes, and then its text.
const lengthBytes = 4

func encodeStrings(texts []string) []byte {
	size := lengthBytes * len(texts)
	for _, text := range texts {
		size += len(text)
	}
	data := make([]byte, 0, size)
	for _, text := range texts {
		data = appendString(data, text)
	}
	return data
}

// appendString leaves out a string whose length cannot be written, so that the
// tensor is short of an element and is refused.
func appendString(data []byte, text string) []byte {
	if uint64(len(text)) > math.MaxUint32 {
		return data
	}
	return append(binary.LittleEndian.AppendUint32(data, uint32(len(text))), text...)
}

// cutString splits off the first string, and reports whether there is a whole one.
func cutString(data []byte) (text, rest []byte, ok bool) {
	if len(data) < lengthBytes {
		return nil, data, false
	}
	end := lengthBytes + uint64(binary.LittleEndian.Uint32(data))
	if end > uint64(len(data)) {
		return nil, data, false
	}
	return data[lengthBytes:end], data[end:], true
}

// countStrings returns -1 if the last string is cut short.
func countStrings(data []byte) (count int) {
	for ok := true; len(data) > 0; count++ {
		if _, data, ok = cutString(data); !ok {
			return -1
		}
	}
	return count
}

// decodeStrings gives each string its own memory, so that keeping one does not keep all.
func decodeStrings(data []byte) []string {
	texts := make([]string, max(0, countStrings(data)))
	for i := range texts {
		var text []byte
		text, data, _ = cutString(data)
		texts[i] = string(text)
	}
	return texts
}
