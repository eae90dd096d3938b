package tensord

import (
	"math"
	"testing"
)

func TestHalvesRoundToNearestEven(t *testing.T) {
	for _, f := range []halfFormat{binary16, bfloat16} {
		for bits := range f.infinity - 1 {
			low, high := f.widen(bits), f.widen(bits+1)
			tie := (low + high) / 2
			for _, c := range []struct {
				x    float64
				want int
			}{
				{low, bits},
				{-low, bits | signBit},
				{math.Nextafter(tie, low), bits},
				{tie, bits + bits%2},
				{math.Nextafter(tie, high), bits + 1},
			} {
				if got := f.narrow(c.x); got != c.want {
					t.Fatalf("%v.narrow(%g) = %#x, want %#x", f, c.x, got, c.want)
				}
			}
		}
	}
}

func TestHalvesAtTheEndsOfTheirRange(t *testing.T) {
	for x, want := range map[float64]Float16{1: 0x3c00, 65519: 0x7bff, 65520: 0x7c00, math.Inf(-1): 0xfc00, math.NaN(): 0x7e00} {
		if got := NewFloat16(x); got != want {
			t.Errorf("NewFloat16(%g) = %#x, want %#x", x, got, want)
		}
	}
	for x, want := range map[float64]BFloat16{1: 0x3f80, 1e300: 0x7f80, 1e-300: 0, math.NaN(): 0x7fc0} {
		if got := NewBFloat16(x); got != want {
			t.Errorf("NewBFloat16(%g) = %#x, want %#x", x, got, want)
		}
	}
}
