//! Decrypts a PDF that opens without a password, as one that only forbids printing or copying does.
//! Algorithms are numbered as in ISO 32000-2, 7.6.

use aes::cipher::block_padding::NoPadding;
use aes::cipher::{BlockModeDecrypt, BlockModeEncrypt, KeyIvInit};
use aes::{Aes128, Aes256};
use md5::Md5;
use rc4::{KeyInit, Rc4, StreamCipher};
use sha2::{Digest, Sha256, Sha384, Sha512};

use super::objects::ObjectId;
use super::syntax::Object;

/// The empty password, padded as the standard prescribes.
const EMPTY_PASSWORD: &[u8; 32] =
    b"\x28\xbf\x4e\x5e\x4e\x75\x8a\x41\x64\x00\x4e\x56\xff\xfa\x01\x08\
      \x2e\x2e\x00\xb6\xd0\x68\x3e\x80\x2f\x0c\xa9\xfe\x64\x53\x69\x7a";
const AES_BLOCK: usize = 16;

/// How a file's streams are encrypted, with the file's key.
pub enum Cipher {
    Identity,
    Rc4(Vec<u8>),
    Aes128(Vec<u8>),
    Aes256(Vec<u8>),
}

impl Cipher {
    /// `settings` is the encryption dictionary. `None` when the file needs a password.
    pub fn open(settings: &Object, file_id: &[u8]) -> Option<Self> {
        let version = settings.get(b"V").number()?;
        if version < 4.0 {
            let bits = settings.get(b"Length").number().filter(|_| version > 1.0);
            let bytes = (bits.unwrap_or(40.0) as usize / 8).clamp(5, 16);
            return md5_key(settings, file_id, bytes).map(Cipher::Rc4);
        }
        let filter = settings.get(b"StmF").name().unwrap_or(b"Identity");
        match settings.get(b"CF").get(filter).get(b"CFM").name() {
            Some(b"V2") => md5_key(settings, file_id, 16).map(Cipher::Rc4),
            Some(b"AESV2") => md5_key(settings, file_id, 16).map(Cipher::Aes128),
            Some(b"AESV3") => sha_key(settings).map(Cipher::Aes256),
            _ => (filter == b"Identity").then_some(Cipher::Identity),
        }
    }

    /// Algorithms 1 and 1.A.
    pub fn decrypt(&self, id: ObjectId, mut stream: Vec<u8>) -> Option<Vec<u8>> {
        let object_key = |key: &[u8], salt: &[u8]| {
            let (number, generation) = (id.number.to_le_bytes(), id.generation.to_le_bytes());
            let hash = Md5::digest([key, &number[..3], &generation[..2], salt].concat());
            hash[..hash.len().min(key.len() + 5)].to_vec()
        };
        match self {
            Cipher::Identity => Some(stream),
            Cipher::Rc4(key) => rc4(&object_key(key, b""), &mut stream).map(|()| stream),
            Cipher::Aes128(key) => aes::<cbc::Decryptor<Aes128>>(&object_key(key, b"sAlT"), stream),
            Cipher::Aes256(key) => aes::<cbc::Decryptor<Aes256>>(key, stream),
        }
    }
}

fn rc4(key: &[u8], bytes: &mut [u8]) -> Option<()> {
    Rc4::new_from_slice(key).ok()?.apply_keystream(bytes);
    Some(())
}

/// A stream is its initialisation vector, then padded blocks.
fn aes<Mode: KeyIvInit + BlockModeDecrypt>(key: &[u8], mut stream: Vec<u8>) -> Option<Vec<u8>> {
    // Where the stream's end had to be searched for, a line break follows the last block.
    stream.truncate(stream.len() / AES_BLOCK * AES_BLOCK);
    let (vector, blocks) = stream.split_at_mut_checked(AES_BLOCK)?;
    let mode = Mode::new_from_slices(key, vector).ok()?;
    let plain = mode.decrypt_padded::<NoPadding>(blocks).ok()?;
    let padding = plain.last().map_or(0, |&count| count.into());
    Some(plain[..plain.len().checked_sub(padding)?].to_vec())
}

/// The key of `len` bytes in revisions 2 to 4: algorithm 2, checked by algorithm 6.
fn md5_key(settings: &Object, file_id: &[u8], len: usize) -> Option<Vec<u8>> {
    let revision = settings.get(b"R").number()?;
    // Writers give the permissions as signed or as unsigned.
    let permissions = (settings.get(b"P").number()? as i64 as u32).to_le_bytes();
    let owner = settings.get(b"O").text()?.get(..32)?;
    let mut input = [EMPTY_PASSWORD, owner, &permissions, file_id].concat();
    if revision >= 4.0 && settings.get(b"EncryptMetadata").word() == Some(b"false") {
        input.extend([0xff; 4]);
    }
    let mut hash = Md5::digest(input);
    let (rehashes, passes, mut proof) = match revision {
        ..3.0 => (0, 1, EMPTY_PASSWORD.to_vec()),
        _ => (
            50,
            20,
            Md5::digest([EMPTY_PASSWORD, file_id].concat()).to_vec(),
        ),
    };
    for _ in 0..rehashes {
        hash = Md5::digest(&hash[..len]);
    }
    let key = &hash[..len];
    for pass in 0..passes {
        let varied: Vec<u8> = key.iter().map(|byte| byte ^ pass).collect();
        rc4(&varied, &mut proof)?;
    }
    let opens = settings.get(b"U").text()?.starts_with(&proof);
    opens.then(|| key.to_vec())
}

/// The key in revisions 5 and 6: algorithm 2.A.
fn sha_key(settings: &Object) -> Option<Vec<u8>> {
    let hardened = settings.get(b"R").number()? >= 6.0;
    let hash = |salt: &[u8]| {
        let first = Sha256::digest(salt).to_vec();
        if hardened { harden(first) } else { Some(first) }
    };
    let user = settings.get(b"U").text()?.get(..48)?;
    let (proof, proof_salt, key_salt) = (&user[..32], &user[32..40], &user[40..]);
    if hash(proof_salt)? != proof {
        return None;
    }
    let mut key = settings.get(b"UE").text()?.get(..32)?.to_vec();
    let mode = cbc::Decryptor::<Aes256>::new_from_slices(&hash(key_salt)?, &[0; AES_BLOCK]).ok()?;
    mode.decrypt_padded::<NoPadding>(&mut key).ok()?;
    Some(key)
}

/// Algorithm 2.B, for the empty password. It ends within 288 rounds.
fn harden(mut hash: Vec<u8>) -> Option<Vec<u8>> {
    for round in 1usize.. {
        let mut block = hash.repeat(64);
        let len = block.len();
        let mode = cbc::Encryptor::<Aes128>::new_from_slices(&hash[..16], &hash[16..32]).ok()?;
        mode.encrypt_padded::<NoPadding>(&mut block, len).ok()?;
        hash = match block[..16].iter().map(|&byte| u32::from(byte)).sum::<u32>() % 3 {
            0 => Sha256::digest(&block).to_vec(),
            1 => Sha384::digest(&block).to_vec(),
            _ => Sha512::digest(&block).to_vec(),
        };
        if round >= 64 && usize::from(block[len - 1]) + 32 <= round {
            break;
        }
    }
    hash.truncate(32);
    Some(hash)
}
