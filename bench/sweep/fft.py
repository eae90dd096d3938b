"""Fourier transforms."""

from bench.sweep.formulas import Formula

FORMULAS = [
    "fft.fft(u_c64)",
    "fft.rfft(u_f64)",
    "fft.fft(u_c64[:100_003])",
    "fft.fft(x_c64)",
    "fft.ifft(x_c128)",
    Formula("fft.fft(x_c64, axis=0)", torch="fft.fft(x_c64, dim=0)"),
    "fft.rfft(x)",
    "fft.fft(x_c128[:500, :1009])",
    "fft.rfft(v[: 32 * 44100].reshape(32, -1))",
    "fft.rfft(embeddings)",
    "fft.rfft(v[:2**21].reshape(-1, 512))",
    "fft.irfft(x_c64[:, :1025])",
    "fft.fft2(u_c64.reshape(1024, 1024))",
    "fft.rfft2(x_f64)",
    "fft.fft2(images[:8])",
    "fft.fftn(cube[:128, :128, :128])",
    "fft.fftshift(x_c64)",
]
