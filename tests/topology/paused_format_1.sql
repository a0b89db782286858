-- A paused run of `released.pipeline`, as the first release journalled it.
PRAGMA application_id = 1330664014;
PRAGMA user_version = 1;
BEGIN TRANSACTION;
CREATE TABLE budgets (
        name TEXT PRIMARY KEY, token TEXT NOT NULL, limits TEXT NOT NULL, seal BIGINT NOT NULL);
CREATE TABLE charges (
        run TEXT NOT NULL, number BIGINT NOT NULL, path TEXT NOT NULL, ledgers TEXT NOT NULL,
        calls BIGINT NOT NULL, input_tokens BIGINT NOT NULL, output_tokens BIGINT NOT NULL,
        usd DOUBLE PRECISION, seal BIGINT NOT NULL, PRIMARY KEY (run, number)) WITHOUT ROWID;
INSERT INTO "charges" VALUES('r',1,'cascade/draft/attempt/attempt/ask','',1,4,3,0.0,1932029392);
INSERT INTO "charges" VALUES('r',2,'cascade/draft/attempt/attempt#2/ask','',1,6,3,0.0,1593211609);
CREATE TABLE claims (run TEXT PRIMARY KEY, owner TEXT, entries BIGINT NOT NULL) WITHOUT ROWID;
INSERT INTO "claims" VALUES('r',NULL,22);
CREATE TABLE messages (
        thread TEXT NOT NULL, number BIGINT NOT NULL, message TEXT, seal BIGINT NOT NULL,
        PRIMARY KEY (thread, number));
CREATE TABLE pending (
        id TEXT PRIMARY KEY, run TEXT NOT NULL, path TEXT NOT NULL, shown TEXT NOT NULL,
        since DOUBLE PRECISION NOT NULL, seal BIGINT NOT NULL);
INSERT INTO "pending" VALUES('7d10d9cfc564','r','cascade/ship/attempt/approve','{"text":"","constants":{},"others":[],"tool":"ship","problem":"","value":"a draft","names":["text"],"kind":"approval","schema":{"type":"string"}}',1.79889323611805796625e+09,562495903);
CREATE TABLE runs (
        id TEXT PRIMARY KEY, nonce TEXT NOT NULL, inputs TEXT NOT NULL, limits TEXT, thread TEXT,
        thread_length BIGINT, seal BIGINT NOT NULL, name TEXT NOT NULL, metadata TEXT NOT NULL,
        detail TEXT NOT NULL, status TEXT NOT NULL, answered BIGINT NOT NULL,
        created DOUBLE PRECISION NOT NULL, updated DOUBLE PRECISION NOT NULL);
INSERT INTO "runs" VALUES('r','2627c9911bcec2892b81f39ef0a6a570','["\" order \""]',NULL,NULL,NULL,2117338206,'whole','{}','it waits for a person at cascade/ship/attempt/approve','paused',0,1.79889323606452250481e+09,1.79889323611888122559e+09);
CREATE TABLE shares (
        budget TEXT NOT NULL, holder TEXT NOT NULL, owner TEXT, calls BIGINT NOT NULL,
        input_tokens BIGINT NOT NULL, output_tokens BIGINT NOT NULL, usd DOUBLE PRECISION NOT NULL,
        seal BIGINT NOT NULL, PRIMARY KEY (budget, holder)) WITHOUT ROWID;
CREATE TABLE steps (
        run TEXT NOT NULL, path TEXT NOT NULL, kind TEXT NOT NULL, name TEXT NOT NULL,
        request TEXT NOT NULL, started DOUBLE PRECISION NOT NULL, state TEXT NOT NULL, answer TEXT,
        seq BIGINT, decided_by TEXT, ended DOUBLE PRECISION, seal BIGINT NOT NULL,
        PRIMARY KEY (run, path)) WITHOUT ROWID;
INSERT INTO "steps" VALUES('r','BiTemporalMemory.record_fact','memory','BiTemporalMemory.record_fact','"23c24be59847e51f5200f1a231cf1dd0cb53e2812a3702ce8c02d955af01ab15"',1.79889323607326865198e+09,'done','{"$":"operon_runtime.state.bitemporal:BiTemporalFact","fields":{"fact_id":"fact-1","subject":"s","predicate":"p","value":" order ","valid_from":{"$":"datetime:datetime","v":"2027-01-02T12:33:56.073512Z"},"valid_to":null,"recorded_from":{"$":"datetime:datetime","v":"2027-01-02T12:33:56.073512Z"},"recorded_to":null,"source":"","confidence":1.0,"tags":{"$":"tuple","v":[]},"supersedes":null}}',13,NULL,1.79889323611220788953e+09,1274457562);
INSERT INTO "steps" VALUES('r','CoherentFeedForwardLoop.record','memory','CoherentFeedForwardLoop.record','"dfb0a2fb8bbd0a4fb8f3534a8b6d3aed1e4bc55f6faa93d050e2c64da692907b"',1.7988932360698764324e+09,'done','{"$":"operon_runtime.topology.gates:LoopResult","fields":{"action":"SUCCESS","block_reason":"","executor_output":{"$":"operon_runtime.topology.verdicts:ActionProtein","fields":{"action_type":"EXECUTE","payload":"a plan","confidence":1.0,"source_agent":"executor","metadata":{}}},"assessor_output":{"$":"operon_runtime.topology.verdicts:ActionProtein","fields":{"action_type":"PERMIT","payload":"","confidence":1.0,"source_agent":"bool","metadata":{}}},"gate_logic":{"$":"operon_runtime.topology.gates:GateLogic","v":"and"},"subject":" order ","approval_token":{"$":"operon_runtime.topology.verdicts:ApprovalToken","fields":{"request_hash":"1f16f4eca5d8fd24","issuer":"bool","reason":"","confidence":1.0,"integrity":{"$":"operon_poly.labels:IntegrityLabel","v":2},"timestamp":1798893236.0701487,"metadata":{}}},"cached":false}}',8,NULL,1.79889323607053804401e+09,1545476259);
INSERT INTO "steps" VALUES('r','DNARepair.checkpoint','memory','DNARepair.checkpoint','"4f53cda18c2baa0c0354bb5f9a3ecbe5ed12ab4d8e11ba873c2f11161202b945"',1.79889323611353039739e+09,'done','{"$":"operon_runtime.state.dna_repair:StateCheckpoint","fields":{"loci":{"$":"tuple","v":[{"$":"operon_runtime.state.genome:Locus","fields":{"gene":{"$":"operon_runtime.state.genome:Gene","fields":{"name":"limit","value":[5],"gene_type":{"$":"operon_runtime.state.genome:GeneType","v":"structural"},"description":"","required":false,"default_expression":{"$":"operon_runtime.state.genome:ExpressionLevel","v":2}}},"position":0,"level":{"$":"operon_runtime.state.genome:ExpressionLevel","v":2},"modifier":"","earlier":{"$":"tuple","v":[]}}}]},"genome_hash":"1e7c3d373d14a12e6650e77fcebddbdddaf040f06e492e33a6af4260a347c28e","timestamp":1798893236.1137853}}',15,NULL,1.79889323611423587799e+09,3596259131);
INSERT INTO "steps" VALUES('r','HistoneStore.methylate','memory','HistoneStore.methylate','"aa9bca948c6c05eec0d2b251ff31a0a98f63bca5ec8244ab650133c50c952891"',1.79889323611292672152e+09,'done','" order "',14,NULL,1.79889323611327719681e+09,1187610340);
INSERT INTO "steps" VALUES('r','QuorumSensing.record','memory','QuorumSensing.record','"a6f020f5087c237b330d76f9078f1cabcbd89e5b0a0241ec45b1190e6c61ac8f"',1.79889323607246875763e+09,'done','{"$":"operon_runtime.topology.quorums:QuorumResult","fields":{"decision":{"$":"operon_runtime.topology.voting:VoteType","v":"block"},"votes":{"$":"tuple","v":[{"$":"operon_runtime.topology.quorums:Ballot","fields":{"agent_id":"a","vote_type":{"$":"operon_runtime.topology.voting:VoteType","v":"permit"},"confidence":1.0,"weight":1.0,"reasoning":""}},{"$":"operon_runtime.topology.quorums:Ballot","fields":{"agent_id":"b","vote_type":{"$":"operon_runtime.topology.voting:VoteType","v":"block"},"confidence":1.0,"weight":1.0,"reasoning":""}}]},"weighted_score":0.5,"confidence_score":0.5,"threshold_used":0.5,"strategy":{"$":"operon_runtime.topology.voting:VotingStrategy","v":"majority"},"subject":" order "}}',12,NULL,1.79889323607301163674e+09,1362785986);
INSERT INTO "steps" VALUES('r','cascade/draft/attempt/attempt#2/ask','model','ask','"3bb6155b21bafd7d222027aa6e3ead8816e6fda0fac8ab2429efd5ca6824ebfb"',1.79889323611645960809e+09,'done','"PERMIT"',18,NULL,1.798893236116755724e+09,3043170120);
INSERT INTO "steps" VALUES('r','cascade/draft/attempt/attempt/ask','model','ask','"fcfca79f28dd9becea58df7ac8f06fad2bb96486dffb71664517d0344fd56dda"',1.79889323611569857601e+09,'done','"a draft"',17,NULL,1.79889323611615061762e+09,82867446);
INSERT INTO "steps" VALUES('r','cascade/fetch/attempt/fetch','tool','fetch','{"text":"order"}',1.79889323611495470997e+09,'done','"fetch"',16,NULL,1.79889323611533880238e+09,569502673);
INSERT INTO "steps" VALUES('r','cascade/risky/attempt/risky','tool','risky','{"text":"a draft"}',1.79889323611726641661e+09,'done','"risky"',19,NULL,1.79889323611761641503e+09,1147387502);
INSERT INTO "steps" VALUES('r','cascade/ship/attempt/approve','approval','approve','{"value":"a draft","tool":"ship","constants":{},"others":[]}',1.79889323611805796625e+09,'asked',NULL,NULL,NULL,NULL,2464655559);
INSERT INTO "steps" VALUES('r','gate/DecisionCache.recall','memory','DecisionCache.recall','"dff4335022628f97727d3c9454ca819f9c8f4cd8f93ea8a96a3e22d301686c9f"',1.79889323606518554692e+09,'done','null',1,NULL,1.79889323606522107124e+09,1897441619);
INSERT INTO "steps" VALUES('r','gate/case[False]/case#2[True]/DecisionCache.keep','memory','DecisionCache.keep','"da539457e90590607e14744f5d0dabad5edf4a7554deed730a4254d4b9ca4e83"',1.79889323606929922103e+09,'done','null',7,NULL,1.79889323606958723067e+09,3597677897);
INSERT INTO "steps" VALUES('r','gate/case[False]/case?/CircuitBreaker.admit','memory','CircuitBreaker.admit','"4f53cda18c2baa0c0354bb5f9a3ecbe5ed12ab4d8e11ba873c2f11161202b945"',1.79889323606565713887e+09,'done','true',2,NULL,1.79889323606597757339e+09,2798763390);
INSERT INTO "steps" VALUES('r','gate/case[False]/case[True]/CircuitBreaker.record','memory','CircuitBreaker.record','"936cf595bfcb218abc2ddf328cafd971fa9552ed0af206ffc7beb146d59d4d5a"',1.79889323606865668293e+09,'done','"closed"',6,NULL,1.79889323606892609589e+09,2907950684);
INSERT INTO "steps" VALUES('r','gate/case[False]/case[True]/case#2?/ATP_Store.consume','memory','ATP_Store.consume','"4f53cda18c2baa0c0354bb5f9a3ecbe5ed12ab4d8e11ba873c2f11161202b945"',1.79889323606748771666e+09,'done','true',4,NULL,1.79889323606780910484e+09,1959535904);
INSERT INTO "steps" VALUES('r','gate/case[False]/case[True]/case?/ATP_Store.consume','memory','ATP_Store.consume','"4f53cda18c2baa0c0354bb5f9a3ecbe5ed12ab4d8e11ba873c2f11161202b945"',1.79889323606642866134e+09,'done','true',3,NULL,1.79889323606676626208e+09,275408172);
INSERT INTO "steps" VALUES('r','gate/case[False]/case[True]/case[True]/attempt/executor','box','executor','"231c73d14f89eae5b173dde1265bfe970ca4671fe9853d2f338e3d2c64cd264a"',1.79889323606723523134e+09,'done','"a plan"',5,NULL,1.79889323606831789013e+09,4015185008);
INSERT INTO "steps" VALUES('r','quorum/case#2?/ATP_Store.consume','memory','ATP_Store.consume','"4f53cda18c2baa0c0354bb5f9a3ecbe5ed12ab4d8e11ba873c2f11161202b945"',1798893236.07146,'done','true',10,NULL,1.79889323607171368593e+09,637866727);
INSERT INTO "steps" VALUES('r','quorum/case#2[True]/attempt/b','box','b','"231c73d14f89eae5b173dde1265bfe970ca4671fe9853d2f338e3d2c64cd264a"',1.79889323607198596001e+09,'done','false',11,NULL,1.79889323607210540774e+09,3147234055);
INSERT INTO "steps" VALUES('r','quorum/case?/ATP_Store.consume','memory','ATP_Store.consume','"4f53cda18c2baa0c0354bb5f9a3ecbe5ed12ab4d8e11ba873c2f11161202b945"',1.79889323607086110113e+09,'done','true',9,NULL,1.79889323607112550738e+09,105059216);
CREATE INDEX runs_by_age ON runs (updated);
CREATE INDEX runs_by_status ON runs (status, updated);
CREATE INDEX runs_answered ON runs (status) WHERE answered = 1;
CREATE INDEX pending_by_run ON pending (run);
COMMIT;
