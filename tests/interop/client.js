// One client of the official XMTP SDK, driven by JSON lines: tests/it/sdk.rs is the other end.
// Usage: node client.js NODE_URL. Each request is {op, ...}; each answer is {ok} or {error}.
import assert from 'node:assert/strict';
import { createECDH, createHash, createPrivateKey, sign } from 'node:crypto';
import { createInterface } from 'node:readline';
import { deflateSync, gzipSync } from 'node:zlib';
import { Wallet, getBytes } from 'ethers';

const { ApiUrls, Client, GroupPermissionsOptions, IdentifierKind } = await import(
  process.env.XMTP_SDK === '6' ? 'node-sdk-6' : '@xmtp/node-sdk'
);

const apiUrl = process.argv[2];
assert.match(new URL(apiUrl).hostname, /^(127\.0\.0\.1|localhost)$/, 'tests stay on loopback');
// Some calls ignore `apiUrl` and look their host up here, where the defaults are public.
for (const env of Object.keys(ApiUrls)) ApiUrls[env] = apiUrl;

const ethereum = (address) => ({
  identifier: address.toLowerCase(),
  identifierKind: IdentifierKind.Ethereum,
});

// With a chain id the wallet poses as a contract on that chain.
function signer(key, chainId) {
  const wallet = new Wallet(key);
  return {
    type: chainId ? 'SCW' : 'EOA',
    getChainId: () => BigInt(chainId),
    getIdentifier: () => ethereum(wallet.address),
    signMessage: async (text) => getBytes(await wallet.signMessage(text)),
  };
}

// What a browser's WebAuthn would produce.
function passkey() {
  const curve = createECDH('prime256v1');
  const publicKey = curve.generateKeys();
  const [x, y, d] = [publicKey.subarray(1, 33), publicKey.subarray(33), curve.getPrivateKey()].map(
    (part) => part.toString('base64url'),
  );
  const key = createPrivateKey({ format: 'jwk', key: { kty: 'EC', crv: 'P-256', x, y, d } });
  return {
    identifier: { identifier: publicKey.toString('hex'), identifierKind: IdentifierKind.Passkey },
    sign(text) {
      const challenge = Buffer.from(text).toString('base64url');
      const clientData = Buffer.from(JSON.stringify({ challenge, origin: 'https://example.com' }));
      const authenticator = Buffer.alloc(37, 1);
      const covered = [authenticator, createHash('sha256').update(clientData).digest()];
      return {
        publicKey: [...publicKey],
        signature: [...sign('sha256', Buffer.concat(covered), key)],
        authenticatorData: [...authenticator],
        clientDataJson: [...clientData],
      };
    },
  };
}

let client;
const streamed = [];

async function open(id) {
  await client.conversations.sync();
  const conversation = await client.conversations.getConversationById(id);
  assert.ok(conversation, `not a member of ${id}`);
  return conversation;
}

async function synced(id) {
  const conversation = await open(id);
  if (conversation.isActive) await conversation.sync();
  return conversation;
}

const operations = {
  async create({ key, db, chainId }) {
    client = await Client.create(signer(key, chainId), {
      env: 'local',
      apiUrl,
      dbPath: db,
      historySyncUrl: null,
      disableDeviceSync: true,
      loggingLevel: process.env.XMTP_LOG,
    });
    return { inboxId: client.inboxId, installationId: client.installationId };
  },

  async groups() {
    await client.conversations.sync();
    return (await client.conversations.list()).map(({ id }) => id);
  },

  async createGroup({ name, members, adminsOnly }) {
    const { AdminOnly, Default } = GroupPermissionsOptions;
    const options = { groupName: name, permissions: adminsOnly ? AdminOnly : Default };
    const identifiers = members.map(ethereum);
    return (await client.conversations.createGroupWithIdentifiers(identifiers, options)).id;
  },

  async createDm({ address }) {
    return (await client.conversations.createDmWithIdentifier(ethereum(address))).id;
  },

  async add({ group, members }) {
    await (await synced(group)).addMembersByIdentifiers(members.map(ethereum));
  },

  async remove({ group, members }) {
    await (await synced(group)).removeMembersByIdentifiers(members.map(ethereum));
  },

  // Any other method of a group, such as updateName or addAdmin.
  async invoke({ group, method, args }) {
    await (await synced(group))[method](...args);
  },

  async send({ group, text }) {
    return (await synced(group)).sendText(text);
  },

  async sendCompressed({ group, text, gzip, repeat = 1 }) {
    return (await synced(group)).send({
      type: { authorityId: 'xmtp.org', typeId: 'text', versionMajor: 1, versionMinor: 0 },
      parameters: { encoding: 'UTF-8' },
      compression: gzip ? 1 : 0,
      content: (gzip ? gzipSync : deflateSync)(text.repeat(repeat)),
    });
  },

  async messages({ group }) {
    const all = await (await synced(group)).messages();
    return all
      .filter(({ contentType }) => contentType.typeId === 'text')
      .map(({ id, senderInboxId, content }) => ({ id, sender: senderInboxId, text: content }));
  },

  // From now on, collects what the SDK streams. `streamed` returns it.
  async stream() {
    await client.conversations.streamAllMessages({
      onValue: ({ contentType, content }) => contentType.typeId === 'text' && streamed.push(content),
    });
  },

  streamed: async () => streamed,

  async describe({ group }) {
    const conversation = await synced(group);
    if (!conversation.isActive) return { active: false };
    const members = await conversation.members();
    const { epoch } = await conversation.debugInfo();
    return {
      active: true,
      name: conversation.name,
      epoch: Number(epoch),
      members: members.map(({ inboxId }) => inboxId).sort(),
    };
  },

  async installations({ inboxId }) {
    const [state] = await client.preferences.fetchInboxStates([inboxId]);
    return state.installations.map(({ id }) => id).sort();
  },

  revokeOthers: () => client.revokeAllOtherInstallations(),
  link: ({ key, chainId }) => client.unsafe_addAccount(signer(key, chainId), true),
  unlink: ({ address }) => client.removeAccount(ethereum(address)),
  changeRecovery: ({ address }) => client.changeRecoveryIdentifier(ethereum(address)),

  async linkPasskey() {
    const { identifier, sign } = passkey();
    const request = await client.unsafe_addAccountSignatureRequest(identifier, true);
    await request.addPasskeySignature(sign(await request.signatureText()));
    await client.unsafe_applySignatureRequest(request);
  },
};

for await (const line of createInterface({ input: process.stdin })) {
  const { op, ...request } = JSON.parse(line);
  const answer = await operations[op](request).then(
    (ok) => ({ ok: ok ?? null }),
    (error) => ({ error: error.message }),
  );
  // The SDK logs to stdout, so answers are marked.
  process.stdout.write(`answer ${JSON.stringify(answer)}\n`);
}
process.exit(0);
