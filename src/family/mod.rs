//! How each family of models frames a request.
