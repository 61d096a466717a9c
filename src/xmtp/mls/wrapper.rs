//! The HPKE layer that XMTP puts around every MLS welcome.

use hpke_rs::hpke_types::{AeadAlgorithm, KdfAlgorithm, KemAlgorithm};
use hpke_rs::rustcrypto::HpkeRustCrypto;
use hpke_rs::{Hpke, HpkeError, Mode};
use openmls::prelude::HpkeCiphertext;
use openmls::prelude::tls_codec::{Deserialize as _, Serialize};

use crate::xmtp::{Error, Result};

/// RFC 9420's `EncryptContext`, with the label `MLS_WELCOME` and an empty context.
const INFO: &[u8] = b"\x13MLS 1.0 MLS_WELCOME\x00";

/// The wire's numbers for the two algorithms.
pub const X25519: i32 = 1;
pub const X_WING: i32 = 2;

/// The KEMs that a number may stand for. Released SDKs seal and open X-Wing under its withdrawn
/// id, so that comes first; the wire would not show a move to the registered one.
#[expect(deprecated)]
fn kems(algorithm: i32) -> &'static [KemAlgorithm] {
    match algorithm {
        X_WING => &[KemAlgorithm::XWingDraft06Obsolete, KemAlgorithm::XWingDraft06],
        _ => &[KemAlgorithm::DhKem25519],
    }
}

fn hpke(kem: KemAlgorithm) -> Hpke<HpkeRustCrypto> {
    let (kdf, aead) = (KdfAlgorithm::HkdfSha256, AeadAlgorithm::ChaCha20Poly1305);
    Hpke::new(Mode::Base, kem, kdf, aead)
}

/// Returns the private key, then the public key.
pub fn generate_x_wing() -> Result<(Vec<u8>, Vec<u8>)> {
    let pair = hpke(KemAlgorithm::XWingDraft06).generate_key_pair();
    let (private, public) = pair.map_err(failed)?.into_keys();
    Ok((private.as_slice().to_vec(), public.as_slice().to_vec()))
}

/// Seals a welcome and then its metadata, in that order, under one HPKE context.
pub fn seal(algorithm: i32, key: &[u8], [welcome, metadata]: [&[u8]; 2]) -> Result<[Vec<u8>; 2]> {
    let sender = hpke(kems(algorithm)[0]).setup_sender(&key.into(), INFO, None, None, None);
    let (kem_output, mut context) = sender.map_err(failed)?;
    let sealed = HpkeCiphertext {
        kem_output: kem_output.into(),
        ciphertext: context.seal(&[], welcome).map_err(failed)?.into(),
    };
    let sealed = sealed.tls_serialize_detached().map_err(Error::protocol)?;
    Ok([sealed, context.seal(&[], metadata).map_err(failed)?])
}

/// Undoes [`seal`]. Old clients send no metadata.
pub fn open(algorithm: i32, key: &[u8], [data, metadata]: [&[u8]; 2]) -> Option<[Vec<u8>; 2]> {
    let sealed = HpkeCiphertext::tls_deserialize_exact(data).ok()?;
    kems(algorithm).iter().find_map(|kem| {
        let kem_output = sealed.kem_output.as_slice();
        let receiver = hpke(*kem).setup_receiver(kem_output, &key.into(), INFO, None, None, None);
        let mut context = receiver.ok()?;
        let welcome = context.open(&[], sealed.ciphertext.as_slice()).ok()?;
        match metadata {
            [] => Some([welcome, Vec::new()]),
            sealed => Some([welcome, context.open(&[], sealed).ok()?]),
        }
    })
}

fn failed(error: HpkeError) -> Error {
    Error::Protocol(format!("cannot wrap a welcome: {error:?}"))
}
