"""Small images, sound and video files, built to order."""

import io
import struct
import wave

from PIL import Image


def image(width, height, kind="PNG", *, mode="RGB", **options):
    out = io.BytesIO()
    Image.new(mode, (width, height)).save(out, kind, **options)
    return out.getvalue()


def png_header(width, height):
    """A PNG that claims a size, with the pixels of a tiny one."""
    png = image(1, 1)
    return png[:16] + struct.pack(">II", width, height) + png[24:]


def heic(width, height):
    extents = [box(b"ispe", struct.pack(">III", 0, *size)) for size in [(64, 64), (width, height)]]
    properties = box(b"iprp", box(b"ipco", *extents))
    return box(b"ftyp", b"heic", bytes(4)) + box(b"meta", bytes(4), properties)


def wav(seconds, *, rate=8000, channels=1, width=1):
    out = io.BytesIO()
    with wave.open(out, "wb") as file:
        file.setparams((channels, width, rate, 0, "NONE", ""))
        file.writeframes(bytes(round(seconds * rate) * channels * width))
    return out.getvalue()


def aiff(seconds):
    rate = struct.pack(">HQ", 16383 + 12, 8000 << 51)
    common = b"COMM" + struct.pack(">IHIH", 18, 1, round(seconds * 8000), 8) + rate
    return b"FORM" + struct.pack(">I", 4 + len(common)) + b"AIFF" + common


def id3(size):
    return b"ID3\4\0\0" + bytes(size >> shift & 0x7F for shift in (21, 14, 7, 0)) + bytes(size)


def mp3(seconds, *, variable=False, stated=None):
    """MPEG-1 layer 3 at 48 kHz, where a frame lasts 24 ms."""
    small, large = b"\xff\xfb\x14\x00".ljust(96, b"\0"), b"\xff\xfb\x94\x00".ljust(384, b"\0")
    count = round(seconds / 0.024)
    frames = b"".join(large if variable and n > count / 2 else small for n in range(count))
    if stated is None:
        return frames
    return (small[:36] + b"Xing" + struct.pack(">II", 1, stated)).ljust(96, b"\0") + frames


def aac(seconds):
    """ADTS at 16 kHz, where a frame lasts 64 ms."""
    header = (0xFFF1_6040_001F_FC | 20 << 13).to_bytes(7, "big")
    return header.ljust(20, b"\0") * round(seconds / 0.064)


def flac(seconds):
    info = 44100 << 44 | 1 << 41 | 15 << 36 | round(seconds * 44100)
    return b"fLaC\x80\0\0\x22" + bytes(10) + info.to_bytes(8, "big") + bytes(16)


def ogg(seconds, codec="opus"):
    def page(granule, packet, serial=7):
        return b"OggS\0\0" + struct.pack("<qIIIBB", granule, serial, 0, 0, 1, len(packet)) + packet

    first, samples = {
        "opus": (b"OpusHead\1\1" + struct.pack("<HI", 312, 16000), seconds * 48000 + 312),
        "vorbis": (b"\1vorbis" + struct.pack("<IBI", 0, 1, 22050), seconds * 22050),
        "flac": (b"\x7fFLAC\1\0\0\1" + flac(0), seconds * 44100),
    }[codec]
    unfinished, other_stream = page(-1, bytes(9)), page(10**9, bytes(9), serial=8)
    return page(0, first) + page(round(samples), bytes(9)) + unfinished + other_stream


def box(name, *parts):
    body = b"".join(parts)
    return struct.pack(">I", 8 + len(body)) + name + body


def _movie(ticks, tracks, *extra, wide=False):
    def times(*values):
        return struct.pack(">B3x16xIQ" if wide else ">B3x8xII", wide, *values)

    traks = [
        box(
            b"trak",
            box(b"tkhd", times(number, 0)),
            box(b"mdia", box(b"mdhd", times(600, 0)), box(b"hdlr", bytes(8), kind)),
        )
        for number, kind in enumerate(tracks, 1)
    ]
    return box(b"moov", box(b"mvhd", times(1000, ticks)), *traks, *extra)


def mp4(seconds, tracks=(b"vide", b"soun"), *, data=16, wide=False):
    """The header comes last, as cameras write it."""
    movie = _movie(round(seconds * 1000), tracks, wide=wide)
    return box(b"ftyp", b"isom", bytes(4)) + box(b"mdat", bytes(data)) + movie


def fragmented_mp4(seconds, tracks=(b"vide", b"soun")):
    """Fragments of a second, which give their samples' durations in each of three ways."""
    pack = struct.pack
    ways = [
        (pack(">II", 0, 1), pack(">II", 0, 30)),
        (pack(">IIQI", 9, 1, 0, 60), pack(">II", 0, 10)),
        (pack(">II", 0, 1), pack(">7I", 0x301, 2, 0, 200, 5, 400, 5)),
    ]
    other = box(b"traf", box(b"tfhd", pack(">III", 8, 2, 999)), box(b"trun", pack(">II", 0, 99)))
    file = bytearray(box(b"ftyp", b"iso5", bytes(4)))
    file += _movie(0, tracks, box(b"mvex", box(b"trex", pack(">6I", 0, 1, 1, 20, 0, 0))))
    for second in range(seconds):
        header, run = ways[second % 3]
        file += box(b"moof", box(b"traf", box(b"tfhd", header), box(b"trun", run)), other)
        file += box(b"mdat", bytes(8))
    return bytes(file)


def webm(seconds, tracks=(1, 2), *, live=False):
    """Track 1 is video and 2 is sound. A live recording states no length and no sizes."""

    def element(name, *parts, sized=True):
        body = b"".join(parts)
        size = (1 << 28 | len(body)).to_bytes(4, "big") if sized else b"\xff"
        return bytes.fromhex(name) + size + body

    length = b"" if live else element("4489", struct.pack(">d", seconds * 1000))
    info = element("1549a966", element("2ad7b1", (10**6).to_bytes(3, "big")), length)
    entries = [element("ae", element("83", bytes([kind]))) for kind in tracks]
    block = element("a3", struct.pack(">BhB", 0x81, 1000, 0), bytes(8))
    clusters = [
        element("1f43b675", element("e7", struct.pack(">I", n * 1000)), block, sized=not live)
        for n in range(int(seconds) if live else 1)
    ]
    segment = element("18538067", info, element("1654ae6b", *entries), *clusters, sized=not live)
    return element("1a45dfa3", element("4282", b"webm")) + segment
