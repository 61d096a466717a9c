//! The five kinds of signature on an identity update.

use alloy::hex;
use alloy::primitives::{Address, Signature, eip191_hash_message};
use alloy::signers::k256::ecdsa::VerifyingKey;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use p256::ecdsa::signature::Verifier;
use prost::Message;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256, Sha512};

use super::Identifier;
use crate::xmtp::proto::{self, LegacySignatureKind, SignatureKind};
use crate::xmtp::{Verdict, require};

/// Installations sign identity updates with Ed25519ph in this context.
pub const INSTALLATION_CONTEXT: Option<&[u8]> = Some(b"IDENTITY UPDATE SIGNATURE");

/// Who made a signature.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Signed {
    pub signer: Identifier,
    /// Stands for the signature when looking for replays.
    pub fingerprint: [u8; 32],
    /// The chain of a contract wallet.
    pub chain_id: Option<u64>,
    /// Whether an XMTP v2 key signed in the wallet's name.
    pub delegated: bool,
}

impl Signed {
    fn new(signer: Identifier, signature: &[u8]) -> Self {
        Self {
            signer,
            fingerprint: Sha256::digest(signature).into(),
            chain_id: None,
            delegated: false,
        }
    }
}

/// Finds who signed `text`. A contract wallet's signature can only be checked on its chain, so it
/// is added to `unchecked`, and the result holds only if that check passes.
pub fn verify(
    signature: Option<&proto::Signature>,
    text: &str,
    unchecked: &mut Vec<proto::ContractCheck>,
) -> Verdict<Signed> {
    match signature.and_then(|s| s.kind.as_ref()) {
        Some(SignatureKind::Wallet(signature)) => wallet(&signature.bytes, text),
        Some(SignatureKind::Installation(signature)) => {
            installation(signature, text).ok_or("bad installation signature")
        }
        Some(SignatureKind::Passkey(signature)) => {
            passkey(signature, text).ok_or("bad passkey signature")
        }
        Some(SignatureKind::Delegated(signature)) => delegated(signature, text),
        Some(SignatureKind::Contract(signature)) => {
            let check = proto::ContractCheck {
                account_id: signature.account_id.clone(),
                block_number: Some(signature.block_number),
                signature: signature.signature.clone(),
                hash: eip191_hash_message(text).to_vec(),
            };
            if !unchecked.contains(&check) {
                unchecked.push(check);
            }
            contract(signature).ok_or("bad contract wallet account")
        }
        None => Err("missing signature"),
    }
}

fn wallet(bytes: &[u8], text: &str) -> Verdict<Signed> {
    let given = Signature::from_raw(bytes).or(Err("malformed wallet signature"))?;
    require(given.to_k256().is_ok(), "malformed wallet signature")?;
    // XMTP lowers a high s but leaves the parity as it is.
    let signature = given.normalized_s().with_parity(given.v());
    let address = signature.recover_address_from_msg(text);
    let address = address.or(Err("bad wallet signature"))?;
    let normalized = [&signature.as_bytes()[..64], &bytes[64..]].concat();
    Ok(Signed::new(Identifier::address(address), &normalized))
}

fn installation(signature: &proto::InstallationSignature, text: &str) -> Option<Signed> {
    let key = ed25519_dalek::VerifyingKey::try_from(signature.public_key.as_slice()).ok()?;
    let parsed = ed25519_dalek::Signature::from_slice(&signature.bytes).ok()?;
    key.verify_prehashed(Sha512::new_with_prefix(text), INSTALLATION_CONTEXT, &parsed).ok()?;
    let signer = Identifier::Installation(signature.public_key.clone());
    Some(Signed::new(signer, &signature.bytes))
}

fn passkey(signature: &proto::PasskeySignature, text: &str) -> Option<Signed> {
    #[derive(Deserialize)]
    struct ClientData {
        challenge: String,
        #[serde(rename = "origin")]
        _origin: String,
    }
    let client: ClientData = serde_json::from_slice(&signature.client_data_json).ok()?;
    if client.challenge != BASE64_URL_SAFE_NO_PAD.encode(text) {
        return None;
    }
    let key = p256::ecdsa::VerifyingKey::from_sec1_bytes(&signature.public_key).ok()?;
    let parsed = p256::ecdsa::Signature::from_der(&signature.signature).ok()?;
    let client_hash = Sha256::digest(&signature.client_data_json);
    let covered = [&signature.authenticator_data[..], &client_hash[..]].concat();
    key.verify(&covered, &parsed).ok()?;
    let signer = Identifier::Passkey(signature.public_key.clone());
    Some(Signed::new(signer, &parsed.to_bytes()))
}

/// A v2 key signs the text, and the wallet once signed that key. The wallet's signature is the
/// fingerprint, so each delegation works for one update only.
fn delegated(signature: &proto::DelegatedSignature, text: &str) -> Verdict<Signed> {
    const MALFORMED: &str = "malformed delegated signature";
    let key = signature.key.as_ref().ok_or(MALFORMED)?;
    let public = proto::LegacyKey::decode(key.key_bytes.as_slice()).ok();
    let public = public.and_then(|key| key.secp256k1).ok_or(MALFORMED)?;
    let public = VerifyingKey::from_sec1_bytes(&public.bytes).or(Err(MALFORMED))?;
    let by_key = wallet(&signature.signature.as_ref().ok_or(MALFORMED)?.bytes, text)?;
    let expected = Identifier::address(Address::from_public_key(&public));
    require(by_key.signer == expected, "not signed by the delegated key")?;

    let delegation = key.signature.as_ref().and_then(|s| s.kind.as_ref());
    let (LegacySignatureKind::Key(compact) | LegacySignatureKind::Wallet(compact)) =
        delegation.ok_or(MALFORMED)?;
    let bytes = [&compact.bytes[..], &[compact.recovery as u8]].concat();
    let delegation_text = format!(
        "XMTP : Create Identity\n{}\n\nFor more info: https://xmtp.org/signatures/",
        hex::encode(&key.key_bytes)
    );
    Ok(Signed { delegated: true, ..wallet(&bytes, &delegation_text)? })
}

/// The account is CAIP-10: `eip155:CHAIN:ADDRESS`.
fn contract(signature: &proto::ContractSignature) -> Option<Signed> {
    let account = signature.account_id.strip_prefix("eip155:")?;
    let (chain_id, address) = account.split_once(':')?;
    let signer = Identifier::address(address.parse().ok()?);
    Some(Signed {
        chain_id: Some(chain_id.parse().ok()?),
        ..Signed::new(signer, &signature.signature)
    })
}
