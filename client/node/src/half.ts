const SIGN_BIT = 0x8000;

/** Converts between numbers and the bits of a 16-bit floating-point format. */
export interface HalfFormat {
  /** Rounds to the nearest, with ties to even: `Uint16Array.from(numbers, float16.toBits)`. */
  readonly toBits: (x: number) => number;
  /** Returns the number exactly: `Float32Array.from(bits, float16.fromBits)`. */
  readonly fromBits: (bits: number) => number;
}

/** IEEE 754 binary16. */
export const float16 = halfFormat(10, -14, 0x7c00);

/** The upper half of a binary32. */
export const bfloat16 = halfFormat(7, -126, 0x7f80);

function halfFormat(fractionBits: number, minExponent: number, infinity: number): HalfFormat {
  return {
    toBits(x) {
      if (Number.isNaN(x)) return infinity | (1 << (fractionBits - 1));
      const sign = x < 0 || Object.is(x, -0) ? SIGN_BIT : 0;
      if (!Number.isFinite(x)) return sign | infinity;
      // The significand's leading bit, and any carry from rounding, add to the exponent field.
      const exponent = Math.max(Math.floor(Math.log2(Math.abs(x))), minExponent);
      const significand = roundToEven(Math.abs(x) * 2 ** (fractionBits - exponent));
      return sign | Math.min(((exponent - minExponent) << fractionBits) + significand, infinity);
    },
    fromBits(bits) {
      const magnitude = bits & (SIGN_BIT - 1);
      const sign = bits & SIGN_BIT ? -1 : 1;
      if (magnitude >= infinity) return magnitude === infinity ? sign * Infinity : Number.NaN;
      const scale = Math.max((magnitude >> fractionBits) - 1, 0);
      const significand = magnitude - (scale << fractionBits);
      return sign * significand * 2 ** (minExponent + scale - fractionBits);
    },
  };
}

function roundToEven(x: number): number {
  return x % 2 === 0.5 ? Math.floor(x) : Math.round(x);
}
