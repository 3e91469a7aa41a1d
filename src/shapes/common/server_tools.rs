//! The tools that a provider runs itself, within one call.

/// Longer than any name below.
const MAX_NAME: usize = 40;

/// Whether `kind` names a call that the provider answered itself, or that answer.
///
/// `kind` is the `type` of a block, an item or a step, or a key of a Gemini part or a Chat message.
/// Case and underscores do not matter, since SDKs spell keys both ways.
pub fn is_server_tool(kind: &[u8]) -> bool {
    let (mut name, mut len) = ([0; MAX_NAME], 0);
    for (slot, byte) in name.iter_mut().zip(kind.iter().filter(|&&b| b != b'_')) {
        *slot = byte.to_ascii_lowercase();
        len += 1;
    }
    matches!(
        &name[..len],
        // Anthropic Messages
        b"servertooluse"
            | b"mcptooluse"
            | b"mcptoolresult"
            | b"websearchtoolresult"
            | b"webfetchtoolresult"
            | b"advisortoolresult"
            | b"codeexecutiontoolresult"
            | b"bashcodeexecutiontoolresult"
            | b"texteditorcodeexecutiontoolresult"
            | b"toolsearchtoolresult"
            // Responses, at OpenAI and xAI. A tool search is the client's if its `execution` says so.
            | b"websearchcall"
            | b"xsearchcall"
            | b"filesearchcall"
            | b"toolsearchcall"
            | b"codeinterpretercall"
            | b"imagegenerationcall"
            | b"mcpcall"
            | b"programoutput"
            // Groq's Chat
            | b"executedtools"
            // Gemini
            | b"codeexecutionresult"
            | b"toolresponse"
            // Gemini Interactions
            | b"codeexecutioncall"
            | b"filesearchresult"
            | b"googlemapscall"
            | b"googlemapsresult"
            | b"googlesearchcall"
            | b"googlesearchresult"
            | b"mcpservertoolcall"
            | b"mcpservertoolresult"
            | b"processingcall"
            | b"processingresult"
            | b"retrievalcall"
            | b"retrievalresult"
            | b"toolsearchresult"
            | b"urlcontextcall"
            | b"urlcontextresult"
    )
}
