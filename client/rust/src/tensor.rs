use std::fmt;

use bytemuck::checked::{CheckedBitPattern, pod_read_unaligned};
use prost::bytes::Bytes;

use crate::{Code, Complex, Dtype, Error, Result, bf16, f16, strings, v1};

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

    /// Copies strings that fill the shape.
    pub fn from_strings(texts: &[impl AsRef<str>], shape: &[i64]) -> Result<Self> {
        Self::from_bytes(Dtype::String, shape, strings::encode(texts))
    }

    /// Takes bytes that fill the shape, without a copy. They are as in [`Tensor::as_bytes`].
    pub fn from_bytes(dtype: Dtype, shape: &[i64], data: impl Into<Bytes>) -> Result<Self> {
        let tensor = Self { dtype, shape: shape.to_vec(), data: data.into() };
        if element_count(shape).is_none_or(|count| Some(count) != tensor.whole_elements()) {
            let message = format!("{} bytes do not make a tensor of {tensor:?}", tensor.data.len());
            return Err(Error::new(Code::InvalidArgument, "SIZE_MISMATCH", message));
        }
        Ok(tensor)
    }

    /// Copies the elements out. Nothing is converted: `T` must be the tensor's dtype.
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        self.expect(T::DTYPE)?;
        if T::DTYPE == Dtype::Bool {
            // Any byte but 0 is true, while Rust's `true` must be 1.
            return Ok(self.data.iter().map(|&byte| pod_read_unaligned(&[byte.min(1)])).collect());
        }
        Ok(self.data.chunks_exact(size_of::<T>()).map(pod_read_unaligned).collect())
    }

    /// Copies the elements of a tensor of strings out.
    pub fn to_strings(&self) -> Result<Vec<String>> {
        self.expect(Dtype::String)?;
        strings::decode(&self.data)
    }

    /// The type of the elements.
    pub fn dtype(&self) -> Dtype {
        self.dtype
    }

    /// The extent of each axis.
    pub fn shape(&self) -> &[i64] {
        &self.shape
    }

    /// The elements as little-endian bytes. A string is its length in 4 bytes, and then its text.
    pub fn as_bytes(&self) -> &[u8] {
        &self.data
    }

    fn expect(&self, dtype: Dtype) -> Result<()> {
        if dtype != self.dtype {
            let message = format!("a tensor of {self:?} has no elements of {}", name_of(dtype));
            return Err(Error::new(Code::InvalidArgument, "DTYPE_UNSUPPORTED", message));
        }
        Ok(())
    }

    /// The number of elements in the bytes, unless some bytes are left over.
    fn whole_elements(&self) -> Option<usize> {
        if self.dtype == Dtype::String {
            return strings::count(&self.data);
        }
        let size = element_size(self.dtype)?;
        self.data.len().is_multiple_of(size).then_some(self.data.len() / size)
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

/// The Rust type of a dtype other than `string`.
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
                Dtype::Unspecified | Dtype::String => None,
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

/// What a slice can hold to become a [`Value`](crate::Value): numbers or strings, which make a
/// vector, or arrays of numbers, which make a matrix.
pub trait Row: Sized {
    /// Copies rows into a tensor.
    fn stack(rows: &[Self]) -> Tensor;
}

impl<T: Element> Row for T {
    fn stack(rows: &[T]) -> Tensor {
        let data = Bytes::copy_from_slice(bytemuck::cast_slice(rows));
        Tensor { dtype: T::DTYPE, shape: vec![rows.len() as i64], data }
    }
}

impl<T: Element, const N: usize> Row for [T; N] {
    fn stack(rows: &[Self]) -> Tensor {
        Tensor { shape: vec![rows.len() as i64, N as i64], ..T::stack(rows.as_flattened()) }
    }
}

impl Row for &str {
    fn stack(rows: &[Self]) -> Tensor {
        unchecked_strings(rows, vec![rows.len() as i64])
    }
}

impl Row for String {
    fn stack(rows: &[Self]) -> Tensor {
        unchecked_strings(rows, vec![rows.len() as i64])
    }
}

/// It is left to the server to refuse a string that is too long.
pub(crate) fn unchecked_strings(texts: &[impl AsRef<str>], shape: Vec<i64>) -> Tensor {
    Tensor { dtype: Dtype::String, shape, data: strings::encode(texts).into() }
}

/// The product of the extents, if a tensor can have them.
fn element_count(shape: &[i64]) -> Option<usize> {
    let first = usize::from(!shape.contains(&0));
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

    #[test]
    fn strings_must_be_whole_and_fill_the_shape() {
        for data in [&b""[..], b"\xff\xff\xff\xffa", b"\x01\0\0\0ab", b"\0\0\0\0\0\0\0\0"] {
            let error = Tensor::from_bytes(Dtype::String, &[1], data).unwrap_err();
            assert_eq!(error.reason(), "SIZE_MISMATCH");
        }
    }

    #[test]
    fn only_text_is_read_as_strings() {
        let bytes = Tensor::from_bytes(Dtype::String, &[], &b"\x01\0\0\0\xff"[..]).unwrap();
        assert_eq!(bytes.to_strings().unwrap_err().reason(), "INVALID_UTF8");
        assert_eq!(u32::stack(&[0]).to_strings().unwrap_err().reason(), "DTYPE_UNSUPPORTED");
    }

    #[test]
    fn rows_stack_along_a_first_axis() {
        let matrix = Row::stack(&[[1u8, 2, 3], [4, 5, 6]]);
        assert_eq!(matrix, Tensor::new(&[1u8, 2, 3, 4, 5, 6], &[2, 3]).unwrap());
        let texts = Row::stack(&["é", ""]);
        assert_eq!(
            (texts.shape(), texts.as_bytes()),
            (&[2][..], &b"\x02\0\0\0\xc3\xa9\0\0\0\0"[..])
        );
    }
}
