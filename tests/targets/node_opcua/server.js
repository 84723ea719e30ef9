// A PLC for the tests, on node-opcua: node server.js FOLDER PORT PASSWORD
// FOLDER has the certificates. Each line of input is a command in JSON, and is answered by one.

require("node:os").hostname = () => "localhost"; // or the library would ask a name server
// Debian 12 has Node 18, which lacks this. For its sake too, package.json holds hexy back.
globalThis.crypto ??= require("node:crypto").webcrypto;

const fs = require("node:fs");
const readline = require("node:readline");
const ua = require("node-opcua");

const [folder, port, password] = process.argv.slice(2);
const held = {}; // by name: what a client would read
const statuses = {}; // by name: what reading or writing it answers instead
let written = [];

async function trusting(name, certificate) {
  const options = { rootFolder: `${folder}/${name}`, automaticallyAcceptUnknownCertificate: false };
  const manager = new ua.OPCUACertificateManager(options);
  await manager.initialize();
  await manager.trustCertificate(fs.readFileSync(`${folder}/${certificate}`));
  return manager;
}

function addNodes(space) {
  const own = space.getOwnNamespace();
  const plc = space.registerNamespace("urn:plc");
  const rig = plc.addObject({ organizedBy: space.rootFolder.objects, browseName: "Rig" });

  function add(name, type, value, options = {}, how = "addVariable") {
    const arrayType = Array.isArray(value) ? "Array" : "Scalar";
    const first = new ua.Variant({ dataType: type, arrayType, value });
    held[name] = { first, variant: first.clone() };
    const status = () => ua.StatusCodes[statuses[name] ?? "Good"];
    const access = {
      timestamped_get: () => new ua.DataValue({ value: held[name].variant, statusCode: status() }),
      timestamped_set(data, done) {
        if (status().isGoodish()) {
          held[name].variant = data.value;
          written.push(name);
        }
        done(null, status());
      },
    };
    const about = { componentOf: rig, browseName: name, nodeId: `s=${name}`, dataType: type };
    const node = plc[how]({ ...about, minimumSamplingInterval: 100, ...options });
    node.bindVariable(access, true);
  }

  const analog = (unit, low, high) => ({
    engineeringUnits: ua.standardUnits[unit],
    engineeringUnitsRange: { low, high },
  });
  add("Level", "Float", 0.1, analog("metre", 1, 2), "addAnalogDataItem");
  add("Pump", "Float", 0, analog("percent", 0, 99.9), "addAnalogDataItem");
  add("Enable", "Boolean", false);
  for (const type of "SByte Byte Int16 UInt16 Int32 UInt32 Double".split(" ")) add(type, type, 0);
  add("Int64", "Int64", 0);
  add("UInt64", "UInt64", 0);
  add("Text", "String", "on");
  add("Fixed", "Double", 7, { accessLevel: "CurrentRead", userAccessLevel: "CurrentRead" });
  add("Zones", "Double", [20, 21, 22], { valueRank: 1, arrayDimensions: [3] });
  add("A/B", "Double", 5, { nodeId: "i=77" });
  const word = plc.createDataType({ browseName: "WORD", subtypeOf: "UInt16", isAbstract: false });
  add("Word", "UInt16", 0, { dataType: word });
  add("Any", "Int16", 0, { dataType: "Number" });
  const enumeration = [
    { displayName: "Run", value: 2 },
    { displayName: "Off", value: 5 },
  ];
  const modes = plc.addEnumerationType({ browseName: "Modes", enumeration });
  add("Mode", "Int32", 2, { dataType: modes });
  own.addObject({ componentOf: rig, browseName: "Double" });
}

async function main() {
  const server = new ua.OPCUAServer({
    host: "127.0.0.1",
    hostname: "127.0.0.1",
    port: Number(port),
    resourcePath: "/plc",
    serverInfo: { applicationUri: "urn:server" },
    certificateFile: `${folder}/server.pem`,
    privateKeyFile: `${folder}/server.key`,
    serverCertificateManager: await trusting("applications", "client.der"),
    userCertificateManager: await trusting("users", "user.der"),
    userManager: { isValidUser: (user, given) => user === "tester" && given === password },
    serverCapabilities: { operationLimits: { maxNodesPerRead: 6, maxNodesPerWrite: 4 } },
  });
  await server.initialize();
  addNodes(server.engine.addressSpace);
  await server.start();

  const endpoints = server.endpoints[0].endpointDescriptions();
  const tokens = endpoints.map((endpoint) => endpoint.userIdentityTokens);
  const plain = new ua.UserTokenPolicy({
    policyId: "plain",
    tokenType: ua.UserTokenType.UserName,
    securityPolicyUri: ua.SecurityPolicy.None,
  });
  const commands = {
    reset() {
      for (const [name, each] of Object.entries(held)) {
        each.variant = each.first.clone();
        delete statuses[name];
      }
      endpoints.forEach((endpoint, at) => (endpoint.userIdentityTokens = tokens[at]));
      written = [];
    },
    status: (name, status) => void (statuses[name] = status),
    value(name) {
      const { dataType, value, arrayType } = held[name].variant;
      return [ua.DataType[dataType], arrayType ? Array.from(value) : value];
    },
    written: () => written,
    only_plain_passwords: () => endpoints.forEach((e) => (e.userIdentityTokens = [plain])),
    sessions: () =>
      Object.values(server.engine._sessions).map((session) => ({
        mode: ua.MessageSecurityMode[session.channel.securityMode],
        policy: session.channel.securityPolicy.split("#")[1],
        token: session.userIdentityToken.constructor.name,
      })),
  };
  for await (const line of readline.createInterface({ input: process.stdin })) {
    const [command, ...parameters] = JSON.parse(line);
    console.log(`answer ${JSON.stringify(commands[command](...parameters) ?? null)}`);
  }
  process.exit(0);
}

main();
