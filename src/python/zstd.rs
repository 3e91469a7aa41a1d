//! Request bodies in Zstandard, which Python's own library reads only from 3.14.

use std::io::{self, Read};

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyBytes;
use ruzstd::decoding::StreamingDecoder;
use ruzstd::decoding::errors::{FrameDecoderError, ReadFrameHeaderError};

/// What `body` inflates to, or `None` if that is over `limit` bytes.
#[pyfunction]
fn inflate_zstd<'py>(
    py: Python<'py>,
    body: &[u8],
    limit: usize,
) -> PyResult<Option<Bound<'py, PyBytes>>> {
    let inflated = py
        .detach(|| inflate(body, limit))
        .map_err(|_| PyValueError::new_err("the body is not Zstandard"))?;
    Ok((inflated.len() <= limit).then(|| PyBytes::new(py, &inflated)))
}

/// The frames of `body`, one after another, up to one byte past `limit`.
fn inflate(mut body: &[u8], limit: usize) -> io::Result<Vec<u8>> {
    let mut inflated = Vec::new();
    while !body.is_empty() && inflated.len() <= limit {
        match StreamingDecoder::new(&mut body) {
            Ok(frame) => {
                let room = (limit - inflated.len()) as u64 + 1;
                frame.take(room).read_to_end(&mut inflated)?;
            }
            Err(FrameDecoderError::ReadFrameHeaderError(ReadFrameHeaderError::SkipFrame {
                length,
                ..
            })) => {
                body = body
                    .get(length as usize..)
                    .ok_or(io::ErrorKind::UnexpectedEof)?;
            }
            Err(error) => return Err(io::Error::other(error)),
        }
    }
    Ok(inflated)
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(inflate_zstd, module)?)
}
