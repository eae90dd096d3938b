use std::fmt;

use bytemuck::checked::{CheckedBitPattern, pod_read_unaligned};
use prost::bytes::Bytes;

use crate::{Code, Complex, Dtype, Error, Result, bf16, f16, v1};

#[cfg(target_endian = "big")]
compile_error!("tensord needs a little-endian machine");

/// A tensor in this process: a dtype, a shape, and elements in row-major order. Clones share the
/// elements. Two tensors are equal if their bits are.
#[derive(Clone, PartialEq, Eq)]
pub struct Tensor {
    dtype: Dtype,
    shape: Vec<i64>,
    data: Bytes,
}

impl Tensor {
    /// Copies elements that fill the shape. An empty shape means a single number.
    pub fn new<T: Element>(elements: &[T], shape: &[i64]) -> Result<Self> {
        Self::from_bytes(T::DTYPE, shape, Bytes::copy_from_slice(bytemuck::cast_slice(elements)))
    }

    /// Takes little-endian bytes that fill the shape, without a copy.
    pub fn from_bytes(dtype: Dtype, shape: &[i64], data: impl Into<Bytes>) -> Result<Self> {
        let tensor = Self { dtype, shape: shape.to_vec(), data: data.into() };
        if byte_count(dtype, shape) != Some(tensor.data.len()) {
            let message = format!("{} bytes do not make a tensor of {tensor:?}", tensor.data.len());
            return Err(Error::new(Code::InvalidArgument, "SIZE_MISMATCH", message));
        }
        Ok(tensor)
    }

    /// Copies the elements out. Nothing is converted: `T` must be the tensor's dtype.
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        if T::DTYPE != self.dtype {
            let message = format!("a tensor of {self:?} has no elements of {}", name_of(T::DTYPE));
            return Err(Error::new(Code::InvalidArgument, "DTYPE_UNSUPPORTED", message));
        }
        if T::DTYPE == Dtype::Bool {
            // Any byte but 0 is true, while Rust's `true` must be 1.
            return Ok(self.data.iter().map(|&byte| pod_read_unaligned(&[byte.min(1)])).collect());
        }
        Ok(self.data.chunks_exact(size_of::<T>()).map(pod_read_unaligned).collect())
    }

    /// The type of the elements.
    pub fn dtype(&self) -> Dtype {
        self.dtype
    }

    /// The extent of each axis.
    pub fn shape(&self) -> &[i64] {
        &self.shape
    }

    /// The elements as little-endian bytes.
    pub fn as_bytes(&self) -> &[u8] {
        &self.data
    }
}

/// The dtype and the shape: `f32[2, 3]`.
impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{:?}", name_of(self.dtype), self.shape)
    }
}

impl From<Tensor> for v1::Tensor {
    fn from(Tensor { dtype, shape, data }: Tensor) -> Self {
        Self { dtype: dtype.into(), shape, data, ..Default::default() }
    }
}

impl TryFrom<v1::Tensor> for Tensor {
    type Error = Error;

    fn try_from(message: v1::Tensor) -> Result<Self> {
        Self::from_bytes(message.dtype(), &message.shape, message.data)
    }
}

/// The Rust type of a dtype.
pub trait Element: bytemuck::NoUninit + CheckedBitPattern {
    /// The dtype.
    const DTYPE: Dtype;
}

macro_rules! elements {
    ($($dtype:ident => $element:ty),* $(,)?) => {
        $(impl Element for $element {
            const DTYPE: Dtype = Dtype::$dtype;
        })*

        fn element_size(dtype: Dtype) -> Option<usize> {
            match dtype {
                Dtype::Unspecified => None,
                $(Dtype::$dtype => Some(size_of::<$element>()),)*
            }
        }
    };
}
elements! {
    U8 => u8, U16 => u16, U32 => u32, U64 => u64,
    I8 => i8, I16 => i16, I32 => i32, I64 => i64,
    F16 => f16, Bf16 => bf16, F32 => f32, F64 => f64,
    Bool => bool, C64 => Complex<f32>, C128 => Complex<f64>,
}

/// The size of a tensor, if there can be such a tensor.
pub(crate) fn byte_count(dtype: Dtype, shape: &[i64]) -> Option<usize> {
    let first = element_size(dtype)? * usize::from(!shape.contains(&0));
    shape.iter().try_fold(first, |count, &extent| count.checked_mul(extent.try_into().ok()?))
}

fn name_of(dtype: Dtype) -> String {
    format!("{dtype:?}").to_lowercase()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn elements_are_never_converted() {
        let tensor = Tensor::new(&[f16::ONE], &[]).unwrap();
        assert_eq!(tensor.as_bytes(), [0x00, 0x3c]);
        assert_eq!(tensor.to_vec::<u16>().unwrap_err().reason(), "DTYPE_UNSUPPORTED");
    }

    #[test]
    fn elements_must_fill_the_shape() {
        for shape in [&[1][..], &[], &[-1, 0], &[1 << 32, 1 << 32]] {
            assert_eq!(Tensor::new::<u8>(&[], shape).unwrap_err().reason(), "SIZE_MISMATCH");
        }
    }
}
