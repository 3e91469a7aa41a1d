import struct

import pytest
from media_files import aac, aiff, flac, fragmented_mp4, id3, mp3, mp4, ogg, wav, webm
from media_requests import cost, measured

# It bills 25 tokens for a second of sound and 64 for a frame.
GEMINI = "gemini-3-flash-preview"


def streamed_wav(size):
    return wav(24)[:40] + struct.pack("<I", size) + wav(24)[44:]


SOUNDS = {
    "wav": wav(24),
    "stereo wav": wav(24, rate=11025, channels=2, width=2),
    "wav of size zero": streamed_wav(0),
    "wav of the greatest size": streamed_wav(0xFFFFFFFF),
    "wav with a false byte rate": wav(24)[:28] + b"\xff" * 4 + wav(24)[32:],
    "wav with an odd chunk": wav(24)[:36] + b"LIST\3\0\0\0abc\0" + wav(24)[36:],
    "aiff": aiff(24),
    "mp3": mp3(24),
    "mp3 with cover art": id3(100_000) + mp3(24),
    "variable mp3": mp3(24, variable=True),
    "mp3 that states its frames": mp3(1, stated=1000),
    "mp3 that understates its frames": mp3(23.976, stated=1),
    "aac": aac(24),
    "flac": flac(24),
    "tagged flac": id3(10) + flac(24),
    "opus": ogg(24),
    "vorbis": ogg(24, "vorbis"),
    "flac in ogg": ogg(24, "flac"),
    "m4a": mp4(24, [b"soun"]),
    "fragmented m4a": fragmented_mp4(24, [b"soun"]),
    "webm": webm(24, [2]),
    "webm from a browser": webm(24, [2], live=True),
}
VIDEOS = {
    "mp4": mp4(10),
    "mp4 with wide times": mp4(10, wide=True),
    "fragmented mp4": fragmented_mp4(10),
    "webm": webm(10),
    "webm from a browser": webm(10, live=True),
}


@pytest.mark.parametrize("name", SOUNDS)
def test_each_sound_format_gives_its_length(name):
    assert measured(SOUNDS[name], GEMINI, "audio/wav") == 24 * 25


@pytest.mark.parametrize("name", VIDEOS)
def test_each_video_format_gives_its_length_and_tracks(name):
    assert measured(VIDEOS[name], GEMINI, "video/mp4") == 10 * (64 + 25)


def test_a_long_file_is_taken_to_go_on_as_it_began():
    assert measured(mp3(600), GEMINI) == 600 * 25
    assert measured(webm(40_000, [2], live=True), GEMINI) == pytest.approx(40_000 * 25, rel=0.01)
    assert measured(fragmented_mp4(20_000, [b"soun"]), GEMINI) == pytest.approx(500_000, rel=0.01)


@pytest.mark.parametrize(
    ("model", "tokens"),
    [
        ("gpt-4o-audio-preview", 40),
        ("gemini-2.5-flash", 119),
        ("vertex/gemini-2.5-flash", 100),
        (GEMINI, 93),
        ("bedrock/mistral.voxtral-mini-3b-2507", 376),
    ],
)
def test_each_model_has_its_own_rate_for_sound(model, tokens):
    assert measured(wav(3.7), model) == tokens


def test_sound_that_mistral_does_not_bill_still_fills_the_window():
    found = cost(wav(31), "mistral/voxtral-small-latest")
    assert found.tokens == 1
    assert found.upper >= 750


@pytest.mark.parametrize(
    ("model", "seconds", "tokens"),
    [
        ("gemini-2.0-flash", 5, 1290),
        ("gemini-2.5-flash", 5, 1315),
        (GEMINI, 0.2, 64),
        ("bedrock/amazon.nova-lite-v1:0", 3600, 960 * 288),
    ],
)
def test_each_model_has_its_own_rate_for_frames(model, seconds, tokens):
    assert measured(mp4(seconds, [b"vide"]), model) == tokens


@pytest.mark.parametrize(
    ("clip", "frames", "seconds"),
    [
        ({"startOffset": "10s", "endOffset": "30s"}, 20, 20),
        ({"startOffset": "50s"}, 10, 10),
        ({"endOffset": "999s"}, 60, 60),
        ({"fps": 0.2}, 12, 60),
        ({"fps": 1e300}, 24 * 60, 60),
        ({"startOffset": "30s", "endOffset": "10s", "fps": -1}, 60, 60),
    ],
)
def test_a_clip_is_billed_for_its_part(clip, frames, seconds):
    assert measured(mp4(60), GEMINI, "video/mp4", clip=clip) == frames * 64 + seconds * 25


def test_the_shortest_sound_is_not_free():
    assert measured(wav(1), GEMINI, "video/mp4", clip={"endOffset": "0.000000001s"}) == 1
