//! The XMTP protobuf messages that the client and the local node use, written by hand so that
//! the build needs no `protoc`. Field numbers are those of the `xmtp/proto` repository.

use std::collections::BTreeMap;

macro_rules! messages {
    ($($(#[$doc:meta])* $name:ident { $($field:ident: $ty:ty = ($($attr:tt)*);)* })*) => {$(
        $(#[$doc])*
        #[derive(Clone, PartialEq, prost::Message)]
        pub struct $name { $(#[prost($($attr)*)] pub $field: $ty,)* }
    )*};
}

macro_rules! oneofs {
    ($($name:ident { $($variant:ident($ty:ty) = ($($attr:tt)*);)* })*) => {$(
        #[derive(Clone, PartialEq, prost::Oneof)]
        pub enum $name { $(#[prost($($attr)*)] $variant($ty),)* }
    )*};
}

pub const MLS_API: &str = "xmtp.mls.api.v1.MlsApi";
pub const IDENTITY_API: &str = "xmtp.identity.api.v1.IdentityApi";

/// Values of `identifier_kind`. Zero means an Ethereum address too.
pub const ETHEREUM: i32 = 1;
pub const PASSKEY: i32 = 2;

/// The value of [`Paging::direction`] for oldest first.
pub const ASCENDING: i32 = 1;
/// The most messages that a node puts on a page.
pub const PAGE: u32 = 100;

oneofs! {
    ActionKind {
        Create(CreateInbox) = (message, tag = "1");
        Add(AddAssociation) = (message, tag = "2");
        Revoke(RevokeAssociation) = (message, tag = "3");
        ChangeRecovery(ChangeRecovery) = (message, tag = "4");
    }
    MemberKind {
        Address(String) = (string, tag = "1");
        Installation(Vec<u8>) = (bytes, tag = "2");
        Passkey(Blob) = (message, tag = "3");
    }
    SignatureKind {
        Wallet(Blob) = (message, tag = "1");
        Contract(ContractSignature) = (message, tag = "2");
        Installation(InstallationSignature) = (message, tag = "3");
        Delegated(DelegatedSignature) = (message, tag = "4");
        Passkey(PasskeySignature) = (message, tag = "5");
    }
    LegacySignatureKind {
        Key(CompactSignature) = (message, tag = "1");
        Wallet(CompactSignature) = (message, tag = "2");
    }
    PolicyKind {
        Base(i32) = (int32, tag = "1");
        All(Policies) = (message, tag = "2");
        Any(Policies) = (message, tag = "3");
    }
}

messages! {
    Empty {}
    /// Any message whose only field of interest is bytes, numbered 1.
    Blob {
        bytes: Vec<u8> = (bytes = "vec", tag = "1");
    }
    /// Any message whose only field is an inbox id, such as an MLS credential.
    InboxId {
        inbox_id: String = (string, tag = "1");
    }
    Installations {
        keys: Vec<Vec<u8>> = (bytes = "vec", repeated, tag = "1");
    }

    // Identity updates.
    IdentityUpdate {
        actions: Vec<IdentityAction> = (message, repeated, tag = "1");
        client_timestamp_ns: u64 = (uint64, tag = "2");
        inbox_id: String = (string, tag = "3");
    }
    IdentityAction {
        kind: Option<ActionKind> = (oneof = "ActionKind", tags = "1, 2, 3, 4");
    }
    CreateInbox {
        identifier: String = (string, tag = "1");
        nonce: u64 = (uint64, tag = "2");
        signature: Option<Signature> = (message, optional, tag = "3");
        identifier_kind: i32 = (int32, tag = "4");
    }
    AddAssociation {
        member: Option<MemberIdentifier> = (message, optional, tag = "1");
        existing_signature: Option<Signature> = (message, optional, tag = "2");
        new_signature: Option<Signature> = (message, optional, tag = "3");
    }
    RevokeAssociation {
        member: Option<MemberIdentifier> = (message, optional, tag = "1");
        signature: Option<Signature> = (message, optional, tag = "2");
    }
    ChangeRecovery {
        identifier: String = (string, tag = "1");
        signature: Option<Signature> = (message, optional, tag = "2");
        identifier_kind: i32 = (int32, tag = "3");
    }
    MemberIdentifier {
        kind: Option<MemberKind> = (oneof = "MemberKind", tags = "1, 2, 3");
    }
    Signature {
        kind: Option<SignatureKind> = (oneof = "SignatureKind", tags = "1, 2, 3, 4, 5");
    }
    ContractSignature {
        account_id: String = (string, tag = "1");
        block_number: u64 = (uint64, tag = "2");
        signature: Vec<u8> = (bytes = "vec", tag = "3");
    }
    InstallationSignature {
        bytes: Vec<u8> = (bytes = "vec", tag = "1");
        public_key: Vec<u8> = (bytes = "vec", tag = "2");
    }
    PasskeySignature {
        public_key: Vec<u8> = (bytes = "vec", tag = "1");
        signature: Vec<u8> = (bytes = "vec", tag = "2");
        authenticator_data: Vec<u8> = (bytes = "vec", tag = "3");
        client_data_json: Vec<u8> = (bytes = "vec", tag = "4");
    }
    DelegatedSignature {
        key: Option<SignedLegacyKey> = (message, optional, tag = "1");
        signature: Option<Blob> = (message, optional, tag = "2");
    }
    SignedLegacyKey {
        key_bytes: Vec<u8> = (bytes = "vec", tag = "1");
        signature: Option<LegacySignature> = (message, optional, tag = "2");
    }
    LegacySignature {
        kind: Option<LegacySignatureKind> = (oneof = "LegacySignatureKind", tags = "1, 2");
    }
    CompactSignature {
        bytes: Vec<u8> = (bytes = "vec", tag = "1");
        recovery: u32 = (uint32, tag = "2");
    }
    LegacyKey {
        secp256k1: Option<Blob> = (message, optional, tag = "3");
    }

    // The identity API.
    PublishIdentityUpdate {
        // An encoded `IdentityUpdate`, so that a node passes on the fields it does not know.
        update: Vec<u8> = (bytes = "vec", tag = "1");
    }
    LogQueries {
        queries: Vec<LogQuery> = (message, repeated, tag = "1");
    }
    LogQuery {
        inbox_id: String = (string, tag = "1");
        after: u64 = (uint64, tag = "2");
    }
    Logs {
        logs: Vec<Log> = (message, repeated, tag = "1");
    }
    Log {
        inbox_id: String = (string, tag = "1");
        entries: Vec<LogEntry> = (message, repeated, tag = "2");
    }
    LogEntry {
        sequence_id: u64 = (uint64, tag = "1");
        server_timestamp_ns: u64 = (uint64, tag = "2");
        update: Vec<u8> = (bytes = "vec", tag = "3");
    }
    InboxQueries {
        queries: Vec<InboxQuery> = (message, repeated, tag = "1");
    }
    InboxQuery {
        identifier: String = (string, tag = "1");
        identifier_kind: i32 = (int32, tag = "2");
    }
    InboxAnswers {
        answers: Vec<InboxAnswer> = (message, repeated, tag = "1");
    }
    InboxAnswer {
        identifier: String = (string, tag = "1");
        inbox_id: Option<String> = (string, optional, tag = "2");
        identifier_kind: i32 = (int32, tag = "3");
    }
    ContractChecks {
        checks: Vec<ContractCheck> = (message, repeated, tag = "1");
    }
    ContractCheck {
        account_id: String = (string, tag = "1");
        block_number: Option<u64> = (uint64, optional, tag = "2");
        signature: Vec<u8> = (bytes = "vec", tag = "3");
        hash: Vec<u8> = (bytes = "vec", tag = "4");
    }
    ContractVerdicts {
        verdicts: Vec<ContractVerdict> = (message, repeated, tag = "1");
    }
    ContractVerdict {
        is_valid: bool = (bool, tag = "1");
        block_number: Option<u64> = (uint64, optional, tag = "2");
    }

    // Key packages.
    UploadKeyPackage {
        key_package: Option<Blob> = (message, optional, tag = "1");
        is_inbox_id_credential: bool = (bool, tag = "2");
    }
    KeyPackages {
        key_packages: Vec<Blob> = (message, repeated, tag = "1");
    }
    WrapperKey {
        public_key: Vec<u8> = (bytes = "vec", tag = "1");
        algorithm: i32 = (int32, tag = "2");
    }

    // Reading a topic. Groups and welcomes share the request layouts.
    Query {
        topic: Vec<u8> = (bytes = "vec", tag = "1");
        paging: Option<Paging> = (message, optional, tag = "2");
    }
    Paging {
        direction: i32 = (int32, tag = "1");
        limit: u32 = (uint32, tag = "2");
        id_cursor: u64 = (uint64, tag = "3");
    }
    /// A page of encoded `GroupMessage`s or `WelcomeMessage`s.
    Page {
        messages: Vec<bytes::Bytes> = (bytes = "bytes", repeated, tag = "1");
        paging: Option<Paging> = (message, optional, tag = "2");
    }
    Subscribe {
        filters: Vec<Filter> = (message, repeated, tag = "1");
    }
    Filter {
        topic: Vec<u8> = (bytes = "vec", tag = "1");
        id_cursor: u64 = (uint64, tag = "2");
    }

    // Welcomes.
    WelcomeMessage {
        v1: Option<Welcome> = (message, optional, tag = "1");
        // A pointer has the first six fields of a welcome.
        pointer: Option<Welcome> = (message, optional, tag = "2");
    }
    Welcome {
        id: u64 = (uint64, tag = "1");
        created_ns: u64 = (uint64, tag = "2");
        installation_key: Vec<u8> = (bytes = "vec", tag = "3");
        data: Vec<u8> = (bytes = "vec", tag = "4");
        hpke_public_key: Vec<u8> = (bytes = "vec", tag = "5");
        algorithm: i32 = (int32, tag = "6");
        metadata: Vec<u8> = (bytes = "vec", tag = "7");
    }
    SendWelcomes {
        messages: Vec<WelcomeInput> = (message, repeated, tag = "1");
    }
    WelcomeInput {
        v1: Option<NewWelcome> = (message, optional, tag = "1");
        pointer: Option<NewWelcome> = (message, optional, tag = "2");
    }
    NewWelcome {
        installation_key: Vec<u8> = (bytes = "vec", tag = "1");
        data: Vec<u8> = (bytes = "vec", tag = "2");
        hpke_public_key: Vec<u8> = (bytes = "vec", tag = "3");
        algorithm: i32 = (int32, tag = "4");
        metadata: Vec<u8> = (bytes = "vec", tag = "7");
    }
    WelcomeMetadata {
        message_cursor: u64 = (uint64, tag = "1");
    }

    // Group messages.
    GroupMessage {
        v1: Option<Posted> = (message, optional, tag = "1");
    }
    Posted {
        id: u64 = (uint64, tag = "1");
        created_ns: u64 = (uint64, tag = "2");
        group_id: Vec<u8> = (bytes = "vec", tag = "3");
        data: bytes::Bytes = (bytes = "bytes", tag = "4");
        sender_hmac: Vec<u8> = (bytes = "vec", tag = "5");
        should_push: bool = (bool, tag = "6");
        is_commit: bool = (bool, tag = "7");
    }
    SendGroupMessages {
        messages: Vec<GroupInput> = (message, repeated, tag = "1");
    }
    GroupInput {
        v1: Option<NewPost> = (message, optional, tag = "1");
    }
    NewPost {
        data: Vec<u8> = (bytes = "vec", tag = "1");
        sender_hmac: Vec<u8> = (bytes = "vec", tag = "2");
        should_push: bool = (bool, tag = "3");
    }
    NewestQuery {
        topics: Vec<Vec<u8>> = (bytes = "vec", repeated, tag = "1");
        include_content: bool = (bool, tag = "2");
    }
    NewestMessages {
        newest: Vec<Newest> = (message, repeated, tag = "1");
    }
    Newest {
        message: Option<GroupMessage> = (message, optional, tag = "1");
    }

    // Inside an application message.
    PlaintextEnvelope {
        v1: Option<Envelope> = (message, optional, tag = "1");
    }
    Envelope {
        content: Vec<u8> = (bytes = "vec", tag = "1");
        idempotency_key: String = (string, tag = "2");
    }
    EncodedContent {
        content_type: Option<ContentTypeId> = (message, optional, tag = "1");
        parameters: BTreeMap<String, String> = (btree_map = "string, string", tag = "2");
        content: Vec<u8> = (bytes = "vec", tag = "4");
        compression: Option<i32> = (int32, optional, tag = "5");
    }
    ContentTypeId {
        authority_id: String = (string, tag = "1");
        type_id: String = (string, tag = "2");
        version_major: u32 = (uint32, tag = "3");
    }

    // Group context extensions.
    Charter {
        conversation_type: i32 = (int32, tag = "1");
        creator_inbox_id: String = (string, tag = "3");
        dm_members: Option<DmMembers> = (message, optional, tag = "4");
        oneshot: Option<Oneshot> = (message, optional, tag = "5");
    }
    DmMembers {
        one: Option<InboxId> = (message, optional, tag = "1");
        two: Option<InboxId> = (message, optional, tag = "2");
    }
    Oneshot {
        readd_request: Option<ReaddRequest> = (message, optional, tag = "1");
    }
    ReaddRequest {
        group_id: Vec<u8> = (bytes = "vec", tag = "1");
        latest_commit_sequence_id: u64 = (uint64, tag = "2");
    }
    MutableMetadata {
        attributes: BTreeMap<String, String> = (btree_map = "string, string", tag = "1");
        admins: Option<Inboxes> = (message, optional, tag = "2");
        super_admins: Option<Inboxes> = (message, optional, tag = "3");
    }
    Inboxes {
        inbox_ids: Vec<String> = (string, repeated, tag = "1");
    }
    Membership {
        members: BTreeMap<String, u64> = (btree_map = "string, uint64", tag = "1");
        failed_installations: Vec<Vec<u8>> = (bytes = "vec", repeated, tag = "2");
    }
    Permissions {
        policies: Option<PolicySet> = (message, optional, tag = "1");
    }
    PolicySet {
        add_member: Option<Policy> = (message, optional, tag = "1");
        remove_member: Option<Policy> = (message, optional, tag = "2");
        update_metadata: BTreeMap<String, Policy> = (btree_map = "string, message", tag = "3");
        add_admin: Option<Policy> = (message, optional, tag = "4");
        remove_admin: Option<Policy> = (message, optional, tag = "5");
        update_permissions: Option<Policy> = (message, optional, tag = "6");
    }
    Policy {
        kind: Option<PolicyKind> = (oneof = "PolicyKind", tags = "1, 2, 3");
    }
    Policies {
        policies: Vec<Policy> = (message, repeated, tag = "1");
    }
}
