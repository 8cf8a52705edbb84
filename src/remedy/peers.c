/*
 * peers.c
 *	  Talks to other nodes.  Runs in sessions, the healer and its visitor.
 *
 * All hosts are tried at once and without blocking, so a dead one delays no
 * other, and every wait can be interrupted.  A peer's failure is never thrown.
 */
#include "postgres.h"

#include <poll.h>

#include "storage/fd.h"
#include "storage/pmsignal.h"

#include "compat.h"
#include "io/walposition.h"
#include "remedy/peers.h"
#include "settings.h"
#include "state/health.h"
#include "wait.h"

/* A signal that comes just before poll() is noticed this much later. */
#define LONGEST_POLL_MS 50

typedef enum GreetingColumn
{
	GREETING_VERSION,
	GREETING_SYSTEM_ID,
	GREETING_NODE_ID,
	GREETING_NODE,
	GREETING_IS_STANDBY,
	GREETING_TIMELINE,
	GREETING_HEALTH,
	GREETING_OPEN_ERRORS,
	GREETING_LAST_PASS,
	GREETING_COLUMNS
} GreetingColumn;

/* What this node tells a peer that connects, in the order above. */
void
bgv_greeting_columns(BgvRow *row)
{
	BgvStatus status;
	const char *reason;

	bgv_status_read(&status);
	bgv_row_text(row, "version", BGV_VERSION);
	bgv_row_bigint(row, "system_id", (int64) GetSystemIdentifier());
	bgv_row_bigint(row, "node_id", bgv_node_id());
	bgv_row_text(row, "node", bgv_node_name());
	bgv_row_boolean(row, "is_standby", RecoveryInProgress());
	bgv_row_bigint(row, "timeline", bgv_wal_timeline());
	bgv_row_text(row, "health",
				 bgv_health_names[bgv_status_health(&status, &reason)]);
	bgv_row_bigint(row, "open_errors", status.findings.open[BGV_ERROR]);
	bgv_row_bigint(row, "last_pass_finished", status.passes.last.finished_at);
}

double
bgv_peer_deadline(void)
{
	return bgv_clock_ms() + bgv_settings.peer_timeout * 1000.0;
}

static void
disconnect(BgvPeer *peer)
{
	PQclear(peer->result);
	peer->result = NULL;
	if (peer->connection != NULL)
		ReleaseExternalFD();
	PQfinish(peer->connection);
	peer->connection = NULL;
}

static void
disconnect_all(void *argument)
{
	BgvPeers *peers = argument;

	for (int i = 0; i < peers->count; i++)
		disconnect(&peers->items[i]);
}

void
bgv_peer_leave(BgvPeer *peer)
{
	peer->state = BGV_PEER_LEFT;
	disconnect(peer);
}

/* Gives the peer up.  Keeps the first line, and only bytes of any encoding. */
void
bgv_peer_fail(BgvPeer *peer, const char *excuse)
{
	strlcpy(peer->excuse, excuse, sizeof(peer->excuse));
	peer->excuse[strcspn(peer->excuse, "\n")] = '\0';
	for (char *byte = peer->excuse; *byte != '\0'; byte++)
		*byte = IS_HIGHBIT_SET(*byte) ? '?' : *byte;
	peer->state = BGV_PEER_FAILED;
	disconnect(peer);
}

static void
ignore_notice(void *unused, const char *message)
{
}

static bool
is_host_list(const PQconninfoOption *option)
{
	return option->val != NULL && (strcmp(option->keyword, "host") == 0 ||
								   strcmp(option->keyword, "hostaddr") == 0 ||
								   strcmp(option->keyword, "port") == 0);
}

static int
count_items(const char *list)
{
	int count = 1;

	for (; *list != '\0'; list++)
		count += *list == ',';
	return count;
}

/* A single item, such as one port, holds for all hosts. */
static char *
nth_item(const char *list, int n)
{
	for (; n > 0 && strchr(list, ',') != NULL; n--)
		list = strchr(list, ',') + 1;
	return pnstrdup(list, strcspn(list, ","));
}

static void
start_connecting(BgvPeer *peer, List *options, int n)
{
	const char **keywords =
		palloc0((list_length(options) + 5) * sizeof(char *));
	const char **values = palloc0((list_length(options) + 5) * sizeof(char *));
	int count = 0;
	ListCell *cell;

	/* Of two values, libpq takes the later. */
	keywords[count] = "dbname";
	values[count++] = bgv_settings.database;
	keywords[count] = "fallback_application_name";
	values[count++] = "bgverify";
	foreach(cell, options)
	{
		const PQconninfoOption *option = lfirst(cell);

		keywords[count] = option->keyword;
		values[count++] =
			is_host_list(option) ? nth_item(option->val, n) : option->val;
	}
	keywords[count] = "client_encoding";
	values[count++] = "UTF8";
	keywords[count] = "target_session_attrs";
	values[count] = "any";

	BGV_PRINT_TEXT(peer->name, "peer %d", n + 1);
	if (!AcquireExternalFD())
	{
		bgv_peer_fail(peer, "too many files are open");
		return;
	}
	peer->connection = PQconnectStartParams(keywords, values, false);
	if (peer->connection == NULL)
	{
		ReleaseExternalFD();
		bgv_peer_fail(peer, "out of memory");
		return;
	}
	if (PQhost(peer->connection)[0] != '\0')
		BGV_PRINT_TEXT(peer->name, "%s:%s", PQhost(peer->connection),
					   PQport(peer->connection));
	PQsetNoticeProcessor(peer->connection, ignore_notice, NULL);
	peer->wants_to_write = true;
	peer->deadline_ms = bgv_peer_deadline();
	if (PQstatus(peer->connection) == CONNECTION_BAD)
		bgv_peer_fail(peer, PQerrorMessage(peer->connection));
}

/* The options that are set, copied into the server's memory. */
static List *
parse_options(const char *conninfo)
{
	PQconninfoOption *parsed = PQconninfoParse(conninfo, NULL);
	List *options = NIL;

	for (int i = 0; parsed != NULL && parsed[i].keyword != NULL; i++)
	{
		PQconninfoOption *option;

		if (parsed[i].val == NULL)
			continue;
		option = palloc0(sizeof(*option));
		option->keyword = pstrdup(parsed[i].keyword);
		option->val = pstrdup(parsed[i].val);
		options = lappend(options, option);
	}
	PQconninfoFree(parsed);
	return options;
}

/*
 * Starts a connection to each host of a string that bgv_conninfo_fault() has
 * passed.  They last as long as the current memory context.
 */
BgvPeers *
bgv_peers_connect(const char *conninfo)
{
	BgvPeers *peers = palloc0(sizeof(BgvPeers));
	List *options = parse_options(conninfo);
	ListCell *cell;

	peers->count = options != NIL;
	foreach(cell, options)
	{
		const PQconninfoOption *option = lfirst(cell);

		if (is_host_list(option))
			peers->count = Max(peers->count, count_items(option->val));
	}
	peers->items = palloc0(peers->count * sizeof(BgvPeer));
	peers->closer = (MemoryContextCallback){disconnect_all, peers};
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &peers->closer);
	for (int i = 0; i < peers->count; i++)
		start_connecting(&peers->items[i], options, i);
	return peers;
}

static void
send_query(BgvPeer *peer, const char *query, bool binary, BgvPeerState state)
{
	PQclear(peer->result);
	peer->result = NULL;
	peer->state = state;
	peer->wants_to_write = false;
	peer->deadline_ms = bgv_peer_deadline();
	if (!PQsendQueryParams(peer->connection, query, 0, NULL, NULL, NULL, NULL,
						   binary))
		bgv_peer_fail(peer, PQerrorMessage(peer->connection));
}

static void
read_greeting(BgvPeer *peer)
{
	const PGresult *result = peer->result;

	if (PQntuples(result) != 1 || PQnfields(result) != GREETING_COLUMNS ||
		strcmp(PQgetvalue(result, 0, GREETING_VERSION), BGV_VERSION) != 0)
	{
		bgv_peer_fail(peer, "it runs another version of bgverify");
		return;
	}
	BGV_COPY_TEXT(peer->name, PQgetvalue(result, 0, GREETING_NODE));
	BGV_COPY_TEXT(peer->health, PQgetvalue(result, 0, GREETING_HEALTH));
	peer->is_standby = PQgetvalue(result, 0, GREETING_IS_STANDBY)[0] == 't';
	peer->timeline = bgv_result_number(result, 0, GREETING_TIMELINE);
	peer->open_errors = bgv_result_number(result, 0, GREETING_OPEN_ERRORS);
	peer->last_pass_finished = bgv_result_number(result, 0, GREETING_LAST_PASS);
	if (bgv_result_number(result, 0, GREETING_SYSTEM_ID) !=
		(int64) GetSystemIdentifier())
		bgv_peer_fail(peer, "it belongs to another cluster");
	else if (bgv_result_number(result, 0, GREETING_NODE_ID) == bgv_node_id())
	{
		peer->state = BGV_PEER_SELF;
		disconnect(peer);
	}
}

static void
receive(BgvPeer *peer)
{
	bool was_greeting = peer->state == BGV_PEER_GREETING;
	PGresult *result;

	if (!PQconsumeInput(peer->connection))
	{
		bgv_peer_fail(peer, PQerrorMessage(peer->connection));
		return;
	}
	for (;;)
	{
		if (PQisBusy(peer->connection))
			return;
		if ((result = PQgetResult(peer->connection)) == NULL)
			break;
		PQclear(peer->result);
		peer->result = result;
		if (PQresultStatus(result) != PGRES_TUPLES_OK)
		{
			const char *message =
				PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);

			bgv_peer_fail(peer, message != NULL
									? message
									: PQerrorMessage(peer->connection));
			return;
		}
	}
	peer->state = BGV_PEER_READY;
	if (was_greeting)
		read_greeting(peer);
}

static void
go_on_connecting(BgvPeer *peer)
{
	PostgresPollingStatusType status = PQconnectPoll(peer->connection);

	peer->wants_to_write = status == PGRES_POLLING_WRITING;
	peer->deadline_ms = bgv_peer_deadline();
	if (status == PGRES_POLLING_FAILED)
		bgv_peer_fail(peer, PQerrorMessage(peer->connection));
	else if (status == PGRES_POLLING_OK)
		send_query(peer, "SELECT * FROM bgverify.get_greeting()", false,
				   BGV_PEER_GREETING);
}

static bool
is_awaited(const BgvPeer *peer)
{
	return peer->connection != NULL && peer->state != BGV_PEER_READY;
}

/* Waits at most this long for any peer.  Is one still to answer? */
bool
bgv_peers_advance(BgvPeers *peers, double wait_ms)
{
	struct pollfd *sockets = palloc0(peers->count * sizeof(struct pollfd));
	bool any_awaited = false;
	int events;

	for (int i = 0; i < peers->count; i++)
	{
		const BgvPeer *peer = &peers->items[i];

		sockets[i].fd = is_awaited(peer) ? PQsocket(peer->connection) : -1;
		sockets[i].events = peer->wants_to_write ? POLLOUT : POLLIN;
	}
	pgstat_report_wait_start(bgv_wait_event(BGV_WAIT_PEER));
	events = poll(sockets, peers->count, (int) Min(wait_ms, LONGEST_POLL_MS));
	pgstat_report_wait_end();
	if (events == 0 && !PostmasterIsAlive())
		proc_exit(1);
	CHECK_FOR_INTERRUPTS();

	for (int i = 0; i < peers->count; i++)
	{
		BgvPeer *peer = &peers->items[i];

		if (sockets[i].revents != 0 && peer->state == BGV_PEER_CONNECTING)
			go_on_connecting(peer);
		else if (sockets[i].revents != 0)
			receive(peer);
		else if (is_awaited(peer) && bgv_clock_ms() > peer->deadline_ms)
			bgv_peer_fail(peer,
						  "it did not answer within bgverify.peer_timeout");
		any_awaited |= is_awaited(peer);
	}
	pfree(sockets);
	return any_awaited;
}

void
bgv_peers_await_all(BgvPeers *peers)
{
	for (double wait_ms = 0; bgv_peers_advance(peers, wait_ms);)
		wait_ms = LONGEST_POLL_MS;
}

static void
await_answer(BgvPeers *peers, const BgvPeer *peer)
{
	while (peer->state == BGV_PEER_ASKED)
		(void) bgv_peers_advance(peers, LONGEST_POLL_MS);
}

/* For a ready peer.  NULL if it fails; the result lasts until its next query.
 */
const PGresult *
bgv_peer_ask(BgvPeers *peers, BgvPeer *peer, bool binary, const char *query)
{
	bool was_foreseen = strcmp(peer->asked_ahead, query) == 0;

	if (peer->asked_ahead[0] != '\0')
	{
		peer->asked_ahead[0] = '\0';
		peer->state = BGV_PEER_ASKED;
		peer->deadline_ms = bgv_peer_deadline();
		await_answer(peers, peer);
	}
	if (!was_foreseen && peer->state == BGV_PEER_READY)
	{
		send_query(peer, query, binary, BGV_PEER_ASKED);
		await_answer(peers, peer);
	}
	return peer->result;
}

/*
 * Has the peer start on the binary query that is likely to come next.  The last
 * result stays valid.  If this fails, so will that query.
 */
void
bgv_peer_ask_ahead(BgvPeer *peer, const char *query)
{
	if (PQsendQueryParams(peer->connection, query, 0, NULL, NULL, NULL, NULL,
						  true))
		BGV_COPY_TEXT(peer->asked_ahead, query);
}

/* Sentences that say why no peer could help. */
char *
bgv_peers_excuses(const BgvPeers *peers)
{
	StringInfoData text;

	initStringInfo(&text);
	for (int i = 0; i < peers->count; i++)
	{
		const BgvPeer *peer = &peers->items[i];

		if (peer->excuse[0] != '\0')
			appendStringInfo(&text, "%sNode \"%s\" could not help: %s.",
							 text.len > 0 ? " " : "", peer->name, peer->excuse);
	}
	if (text.len == 0)
		appendStringInfoString(
			&text,
			"There is no other node to ask: set bgverify.peers, or pass a source.");
	return text.data;
}
