package tensord

import "math"

// Float16 is the bits of an IEEE 754 binary16 number.
type Float16 uint16

// BFloat16 is the bits of a bfloat16 number: the upper half of a float32.
type BFloat16 uint16

// NewFloat16 rounds x to the nearest Float16, with ties to even.
func NewFloat16(x float64) Float16 { return Float16(binary16.narrow(x)) }

// NewBFloat16 rounds x to the nearest BFloat16, with ties to even.
func NewBFloat16(x float64) BFloat16 { return BFloat16(bfloat16.narrow(x)) }

// Float64 returns the number exactly.
func (h Float16) Float64() float64 { return binary16.widen(int(h)) }

// Float64 returns the number exactly.
func (h BFloat16) Float64() float64 { return bfloat16.widen(int(h)) }

// A halfFormat is a floating-point format of 16 bits.
type halfFormat struct {
	fractionBits int
	minExponent  int // Of a normal number.
	infinity     int
}

var (
	binary16 = halfFormat{10, -14, 0x7c00}
	bfloat16 = halfFormat{7, -126, 0x7f80}
)

const signBit = 0x8000

func (f halfFormat) narrow(x float64) int {
	bits := f.infinity
	if math.IsNaN(x) {
		bits |= 1 << (f.fractionBits - 1)
	} else if !math.IsInf(x, 0) {
		// The significand's leading bit, and any carry from rounding, add to the exponent field.
		exponent := max(math.Ilogb(x), f.minExponent)
		significand := math.RoundToEven(math.Ldexp(math.Abs(x), f.fractionBits-exponent))
		bits = min((exponent-f.minExponent)<<f.fractionBits+int(significand), f.infinity)
	}
	if math.Signbit(x) {
		bits |= signBit
	}
	return bits
}

func (f halfFormat) widen(bits int) float64 {
	magnitude, x := bits&^signBit, math.Inf(1)
	if magnitude > f.infinity {
		x = math.NaN()
	} else if magnitude < f.infinity {
		scale := max(magnitude>>f.fractionBits-1, 0)
		x = math.Ldexp(float64(magnitude-scale<<f.fractionBits), f.minExponent+scale-f.fractionBits)
	}
	if bits&signBit != 0 {
		return -x
	}
	return x
}
