-- A store of version 1 with summaries, a fork and a checkpoint. Never change this file: users have such stores.
BEGIN TRANSACTION;
CREATE TABLE haymow_checkpoints (
    thread INTEGER NOT NULL,
    position INTEGER NOT NULL,
    stack TEXT NOT NULL,
    checksum TEXT NOT NULL,
    data BLOB NOT NULL,
    PRIMARY KEY (thread, position, stack)
);
INSERT INTO "haymow_checkpoints" VALUES(1,1,'an old stack','73dd2ee94e29d2e75427ae8ad1db45eda3587a08e30197707fa87004949a28c8',X'016F6C64');
CREATE TABLE haymow_deletions (thread INTEGER PRIMARY KEY);
CREATE TABLE haymow_locks (
    thread INTEGER NOT NULL,
    ticket INTEGER NOT NULL,
    holder TEXT NOT NULL,
    expires INTEGER NOT NULL,
    PRIMARY KEY (thread, ticket)
);
CREATE TABLE haymow_messages (
    thread INTEGER NOT NULL,
    position INTEGER NOT NULL,
    message TEXT NOT NULL,
    PRIMARY KEY (thread, position)
);
INSERT INTO "haymow_messages" VALUES(1,0,'{"role":"user","content":"I am ada@example.com. The north gate sticks."}');
INSERT INTO "haymow_messages" VALUES(1,1,'{"role":"assistant","content":"Noted, [email-1].","final":true}');
INSERT INTO "haymow_messages" VALUES(1,2,'{"role":"user","content":"Is field 0 dry? It rained on it. It rained on it. It rained on it. It rained on it. It rained on it. It rained on it. It rained on it. It rained on it. "}');
INSERT INTO "haymow_messages" VALUES(1,3,'{"role":"assistant","content":"Field 0 is dry. Bale it today. Bale it today. Bale it today. Bale it today. Bale it today. Bale it today. Bale it today. Bale it today. ","final":true}');
INSERT INTO "haymow_messages" VALUES(1,4,'{"role":"user","content":"Is field 1 dry? It rained on it. It rained on it. It rained on it. It rained on it. It rained on it. It rained on it. It rained on it. It rained on it. "}');
INSERT INTO "haymow_messages" VALUES(1,5,'{"role":"assistant","content":"Field 1 is dry. Bale it today. Bale it today. Bale it today. Bale it today. Bale it today. Bale it today. Bale it today. Bale it today. ","final":true}');
INSERT INTO "haymow_messages" VALUES(1,6,'{"role":"user","content":"Is field 2 dry? It rained on it. It rained on it. It rained on it. It rained on it. It rained on it. It rained on it. It rained on it. It rained on it. "}');
INSERT INTO "haymow_messages" VALUES(1,7,'{"role":"assistant","content":"Field 2 is dry. Bale it today. Bale it today. Bale it today. Bale it today. Bale it today. Bale it today. Bale it today. Bale it today. ","final":true}');
INSERT INTO "haymow_messages" VALUES(1,8,'{"role":"user","content":"Is field 3 dry? It rained on it. It rained on it. It rained on it. It rained on it. It rained on it. It rained on it. It rained on it. It rained on it. "}');
INSERT INTO "haymow_messages" VALUES(1,9,'{"role":"assistant","content":"Field 3 is dry. Bale it today. Bale it today. Bale it today. Bale it today. Bale it today. Bale it today. Bale it today. Bale it today. ","final":true}');
INSERT INTO "haymow_messages" VALUES(1,10,'{"role":"user","content":"Is field 4 dry? It rained on it. It rained on it. It rained on it. It rained on it. It rained on it. It rained on it. It rained on it. It rained on it. "}');
INSERT INTO "haymow_messages" VALUES(1,11,'{"role":"assistant","content":"Field 4 is dry. Bale it today. Bale it today. Bale it today. Bale it today. Bale it today. Bale it today. Bale it today. Bale it today. ","final":true}');
INSERT INTO "haymow_messages" VALUES(1,12,'{"role":"user","content":"Is field 5 dry? It rained on it. It rained on it. It rained on it. It rained on it. It rained on it. It rained on it. It rained on it. It rained on it. "}');
INSERT INTO "haymow_messages" VALUES(1,13,'{"role":"assistant","content":"Field 5 is dry. Bale it today. Bale it today. Bale it today. Bale it today. Bale it today. Bale it today. Bale it today. Bale it today. ","final":true}');
INSERT INTO "haymow_messages" VALUES(1,14,'{"role":"user","content":"Is field 6 dry? It rained on it. It rained on it. It rained on it. It rained on it. It rained on it. It rained on it. It rained on it. It rained on it. "}');
INSERT INTO "haymow_messages" VALUES(1,15,'{"role":"unknown","content":[{"type":"opaque","extra":{"haymow":{"policy":"compact","text":"The north gate sticks. Write to [email-1].","labels":[]}}}],"labels":["haymow:answer:1:summary-5-5"]}');
INSERT INTO "haymow_messages" VALUES(1,16,'{"role":"unknown","content":[{"type":"opaque","extra":{"haymow":{"policy":"compact","text":"The north gate sticks. Write to [email-1].","labels":[]}}}],"labels":["haymow:answer:1:summary-9-9"]}');
INSERT INTO "haymow_messages" VALUES(1,17,'{"role":"unknown","content":[{"type":"opaque","extra":{"haymow":{"policy":"compact","text":"The north gate sticks. Write to [email-1].","labels":[]}}}],"labels":["haymow:answer:1:summary-13-13"]}');
INSERT INTO "haymow_messages" VALUES(1,18,'{"role":"assistant","content":"Field 6 is dry. Bale it today. Bale it today. Bale it today. Bale it today. Bale it today. Bale it today. Bale it today. Bale it today. ","final":true}');
INSERT INTO "haymow_messages" VALUES(1,19,'{"role":"user","content":"Is field 7 dry? It rained on it. It rained on it. It rained on it. It rained on it. It rained on it. It rained on it. It rained on it. It rained on it. "}');
INSERT INTO "haymow_messages" VALUES(1,20,'{"role":"assistant","content":"Field 7 is dry. Bale it today. Bale it today. Bale it today. Bale it today. Bale it today. Bale it today. Bale it today. Bale it today. ","final":true}');
INSERT INTO "haymow_messages" VALUES(2,0,'{"role":"user","content":"I am ada@example.com. The north gate sticks."}');
INSERT INTO "haymow_messages" VALUES(2,1,'{"role":"assistant","content":"Noted, [email-1].","final":true}');
INSERT INTO "haymow_messages" VALUES(2,2,'{"role":"user","content":"Is field 0 dry? It rained on it. It rained on it. It rained on it. It rained on it. It rained on it. It rained on it. It rained on it. It rained on it. "}');
INSERT INTO "haymow_messages" VALUES(2,3,'{"role":"assistant","content":"Field 0 is dry. Bale it today. Bale it today. Bale it today. Bale it today. Bale it today. Bale it today. Bale it today. Bale it today. ","final":true}');
INSERT INTO "haymow_messages" VALUES(2,4,'{"role":"user","content":"Is field 1 dry? It rained on it. It rained on it. It rained on it. It rained on it. It rained on it. It rained on it. It rained on it. It rained on it. "}');
INSERT INTO "haymow_messages" VALUES(2,5,'{"role":"assistant","content":"Field 1 is dry. Bale it today. Bale it today. Bale it today. Bale it today. Bale it today. Bale it today. Bale it today. Bale it today. ","final":true}');
INSERT INTO "haymow_messages" VALUES(2,6,'{"role":"user","content":"Is field 2 dry? It rained on it. It rained on it. It rained on it. It rained on it. It rained on it. It rained on it. It rained on it. It rained on it. "}');
INSERT INTO "haymow_messages" VALUES(2,7,'{"role":"assistant","content":"Field 2 is dry. Bale it today. Bale it today. Bale it today. Bale it today. Bale it today. Bale it today. Bale it today. Bale it today. ","final":true}');
INSERT INTO "haymow_messages" VALUES(2,8,'{"role":"user","content":"Is field 3 dry? It rained on it. It rained on it. It rained on it. It rained on it. It rained on it. It rained on it. It rained on it. It rained on it. "}');
INSERT INTO "haymow_messages" VALUES(2,9,'{"role":"assistant","content":"Field 3 is dry. Bale it today. Bale it today. Bale it today. Bale it today. Bale it today. Bale it today. Bale it today. Bale it today. ","final":true}');
INSERT INTO "haymow_messages" VALUES(2,10,'{"role":"user","content":"Is field 4 dry? It rained on it. It rained on it. It rained on it. It rained on it. It rained on it. It rained on it. It rained on it. It rained on it. "}');
INSERT INTO "haymow_messages" VALUES(2,11,'{"role":"assistant","content":"Field 4 is dry. Bale it today. Bale it today. Bale it today. Bale it today. Bale it today. Bale it today. Bale it today. Bale it today. ","final":true}');
INSERT INTO "haymow_messages" VALUES(2,12,'{"role":"user","content":"Is field 5 dry? It rained on it. It rained on it. It rained on it. It rained on it. It rained on it. It rained on it. It rained on it. It rained on it. "}');
INSERT INTO "haymow_messages" VALUES(2,13,'{"role":"assistant","content":"Field 5 is dry. Bale it today. Bale it today. Bale it today. Bale it today. Bale it today. Bale it today. Bale it today. Bale it today. ","final":true}');
INSERT INTO "haymow_messages" VALUES(2,14,'{"role":"user","content":"Is field 6 dry? It rained on it. It rained on it. It rained on it. It rained on it. It rained on it. It rained on it. It rained on it. It rained on it. "}');
INSERT INTO "haymow_messages" VALUES(2,15,'{"role":"unknown","content":[{"type":"opaque","extra":{"haymow":{"policy":"compact","text":"The north gate sticks. Write to [email-1].","labels":[]}}}],"labels":["haymow:answer:1:summary-5-5"]}');
INSERT INTO "haymow_messages" VALUES(2,16,'{"role":"unknown","content":[{"type":"opaque","extra":{"haymow":{"policy":"compact","text":"The north gate sticks. Write to [email-1].","labels":[]}}}],"labels":["haymow:answer:1:summary-9-9"]}');
INSERT INTO "haymow_messages" VALUES(2,17,'{"role":"unknown","content":[{"type":"opaque","extra":{"haymow":{"policy":"compact","text":"The north gate sticks. Write to [email-1].","labels":[]}}}],"labels":["haymow:answer:1:summary-13-13"]}');
INSERT INTO "haymow_messages" VALUES(2,18,'{"role":"assistant","content":"Field 6 is dry. Bale it today. Bale it today. Bale it today. Bale it today. Bale it today. Bale it today. Bale it today. Bale it today. ","final":true}');
CREATE TABLE haymow_states (
    thread INTEGER PRIMARY KEY,
    version INTEGER NOT NULL,
    state TEXT NOT NULL
);
INSERT INTO "haymow_states" VALUES(1,21,'{"tasks":["bale"]}');
INSERT INTO "haymow_states" VALUES(2,1,'{"tasks":["bale"]}');
CREATE TABLE haymow_store (
    format INTEGER NOT NULL,
    first_revision INTEGER NOT NULL
);
INSERT INTO "haymow_store" VALUES(1,0);
CREATE TABLE haymow_threads (
    serial INTEGER PRIMARY KEY AUTOINCREMENT,
    scope TEXT NOT NULL,
    id TEXT NOT NULL,
    revision INTEGER NOT NULL,
    length INTEGER NOT NULL,
    header TEXT NOT NULL,
    UNIQUE (scope, id)
);
INSERT INTO "haymow_threads" VALUES(1,'ada','chat',20,21,'{"format":1,"epoch":"ee97281a262005b4","created":"2027-01-01T04:30:41.048962+00:00","updated":"2027-01-01T04:30:41.434239+00:00","labels":[],"metadata":{"title":"Hay"},"answers":3,"settled":[18,14]}');
INSERT INTO "haymow_threads" VALUES(2,'ada','fork',0,19,'{"format":1,"epoch":"8a5d6dd69f513948","created":"2027-01-01T04:30:41.449397+00:00","updated":"2027-01-01T04:30:41.449397+00:00","labels":[],"metadata":{"title":"Hay"},"parent":"chat","answers":3,"settled":null}');
CREATE INDEX haymow_threads_by_age ON haymow_threads (scope, serial);
CREATE TRIGGER haymow_message_removed AFTER DELETE ON haymow_messages BEGIN
    DELETE FROM haymow_checkpoints WHERE thread = OLD.thread AND position = OLD.position;
END;
CREATE TRIGGER haymow_thread_removed AFTER DELETE ON haymow_threads BEGIN
    DELETE FROM haymow_checkpoints WHERE thread = OLD.serial;
    DELETE FROM haymow_locks WHERE thread = OLD.serial;
END;
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('haymow_threads',2);
COMMIT;
