//! Tokens in an image, PDF or clip, from its header.
