/*
 * peers.c
 *	  What other nodes call, and what this one shows of them.  Runs in sessions.
 */
#include "postgres.h"

#include "catalog/pg_tablespace_d.h"
#include "catalog/pg_type_d.h"
#include "utils/builtins.h"

#include "api/call.h"
#include "compat.h"
#include "remedy/offer.h"
#include "remedy/peers.h"
#include "remedy/resend.h"
#include "report/history.h"
#include "state/health.h"
#include "sweep/confirm.h"

PG_FUNCTION_INFO_V1(bgv_get_greeting);
PG_FUNCTION_INFO_V1(bgv_get_pages);
PG_FUNCTION_INFO_V1(bgv_get_nodes);
PG_FUNCTION_INFO_V1(bgv_get_unstored);
PG_FUNCTION_INFO_V1(bgv_mark_stored);
PG_FUNCTION_INFO_V1(bgv_call_resend);

/* Such a role can read every file already, through a base backup. */
static void
require_peer_rights(void)
{
	if (!superuser() && !has_rolreplication(GetUserId()))
		ereport(
			ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
			errmsg(
				"permission denied: only a superuser or a role with the REPLICATION attribute may act as a peer"));
}

Datum
bgv_get_greeting(PG_FUNCTION_ARGS)
{
	BgvRow row = {0};

	bgv_call_begin(fcinfo);
	require_peer_rights();
	bgv_greeting_columns(&row);
	return bgv_call_result(fcinfo, &row);
}

static void
require_standby(void)
{
	if (!RecoveryInProgress())
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("it is not a standby, so its pages may have changed"));
}

static BlockNumber
block_argument(FunctionCallInfo fcinfo, int argument)
{
	int64 block = PG_GETARG_INT64(argument);

	if (block < 0 || block > MaxBlockNumber)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("block number " INT64_FORMAT " is out of range", block));
	return (BlockNumber) block;
}

/* The primary names the relation, so no catalog of this node is needed. */
Datum
bgv_get_pages(PG_FUNCTION_ARGS)
{
	BgvFork fork;
	BgvOwner owner = {BGV_OWNED, .rules.logged = true};
	BlockNumber first;
	int count;
	char *memory;
	BgvOffer *offer;

	bgv_call_begin(fcinfo);
	require_peer_rights();
	require_standby();
	fork = (BgvFork){PG_GETARG_OID(0), PG_GETARG_OID(1), PG_GETARG_OID(2)};
	owner.names.relid = PG_GETARG_OID(3);
	owner.rules.layout = PG_GETARG_INT32(4);
	owner.rules.never_empty = owner.rules.layout != BGV_LAYOUT_HEAP;
	first = block_argument(fcinfo, 5);
	count = PG_GETARG_INT32(6);
	if (PG_GETARG_INT32(4) <= BGV_LAYOUT_UNKNOWN ||
		PG_GETARG_INT32(4) >= BGV_LAYOUTS || count < 1 ||
		count > bgv_question_limit(first, MaxBlockNumber) ||
		OidIsValid(fork.database) == (fork.tablespace == GLOBALTABLESPACE_OID))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("invalid request for pages"));

	/* The value's header goes just before the offer, which must be aligned. */
	memory = palloc0(MAXALIGN(VARHDRSZ) + BGV_OFFER_SIZE(count));
	offer = (BgvOffer *) (memory + MAXALIGN(VARHDRSZ));
	offer->replayed = GetXLogReplayRecPtr(NULL);
	bgv_offer_pages(&fork, &owner, first, count, offer);
	offer->mark = bgv_wal_mark_replay();
	require_standby();
	SET_VARSIZE((char *) offer - VARHDRSZ, VARHDRSZ + BGV_OFFER_SIZE(count));
	PG_RETURN_POINTER((char *) offer - VARHDRSZ);
}

static BgvHistoryTable
table_argument(FunctionCallInfo fcinfo)
{
	require_peer_rights();
	require_standby();
	if (PG_GETARG_UINT32(0) >= BGV_HISTORY_TABLES)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("there is no history table %d", PG_GETARG_INT32(0)));
	return PG_GETARG_INT32(0);
}

/* A row for each value; "number" is NULL where the value is. */
Datum
bgv_get_unstored(PG_FUNCTION_ARGS)
{
	BgvHistoryEntry *entries;
	int cursor = 0;
	int count;

	bgv_call_begin_set(fcinfo);
	entries = bgv_history_unstored(table_argument(fcinfo), &cursor, &count);
	for (const BgvHistoryEntry *entry = entries; entry < entries + count;
		 entry++)
	{
		for (int i = 0; i < entry->row.count; i++)
		{
			const BgvColumn *column = &entry->row.columns[i];
			BgvRow row = {0};

			bgv_row_bigint(&row, "id", entry->id);
			bgv_row_bigint(&row, "version", entry->version);
			bgv_row_number(&row, "number", INT8OID, column->number,
						   column->isnull);
			bgv_row_text(&row, "text",
						 column->text != NULL ? column->text : "");
			bgv_call_add_row(fcinfo, &row);
		}
	}
	return (Datum) 0;
}

Datum
bgv_mark_stored(PG_FUNCTION_ARGS)
{
	bgv_call_begin(fcinfo);
	bgv_history_mark_stored(table_argument(fcinfo), PG_GETARG_INT64(1),
							(uint32) PG_GETARG_INT64(2));
	PG_RETURN_VOID();
}

/* Accepts just the paths that findings show. */
static BgvSegment
parse_path(const char *path)
{
	const char *name = strrchr(path, '/');
	BgvSegment segment = {.fork.tablespace = GLOBALTABLESPACE_OID};
	char expected[BGV_PATH_SIZE] = "";

	if (name != NULL && strncmp(path, "global/", strlen("global/")) != 0)
	{
		const char *directory = name;

		while (directory > path && directory[-1] != '/')
			directory--;
		segment.fork.database = atooid(directory);
		segment.fork.tablespace = strncmp(path, "base/", strlen("base/")) == 0
									  ? DEFAULTTABLESPACE_OID
									  : atooid(strchr(path, '/') + 1);
	}
	if (name != NULL && bgv_parse_file_name(name + 1, &segment) &&
		OidIsValid(segment.fork.database) !=
			(segment.fork.tablespace == GLOBALTABLESPACE_OID))
		bgv_segment_path(&segment.fork, segment.segno, expected);
	if (expected[0] == '\0' || strcmp(path, expected) != 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("\"%s\" is not the path of a relation's file", path),
				errhint("Pass the path as bgverify.findings shows it."));
	return segment;
}

Datum
bgv_call_resend(PG_FUNCTION_ARGS)
{
	BgvSegment segment;
	BlockNumber first;
	BlockNumber last;
	BgvResent resent;
	BgvRow row = {0};

	bgv_call_begin(fcinfo);
	require_peer_rights();
	bgv_call_require(fcinfo, 0, "path");
	bgv_call_require(fcinfo, 3, "dry_run");
	if (RecoveryInProgress())
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("a standby cannot resend pages"),
				errhint("Call resend() on the primary."));
	segment = parse_path(text_to_cstring(PG_GETARG_TEXT_PP(0)));
	first = bgv_segment_start(&segment);
	last = Min((uint64) first + RELSEG_SIZE - 1, MaxBlockNumber);
	first = PG_ARGISNULL(1) ? first : block_argument(fcinfo, 1);
	last = PG_ARGISNULL(2) ? last : block_argument(fcinfo, 2);
	if (first > last || first / RELSEG_SIZE != segment.segno)
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg(
				"first_block must be in this file, and not after last_block"),
			errhint(
				"Blocks are counted from the start of the relation, as in bgverify.findings."));
	resent = bgv_resend(&segment.fork, first, last, PG_GETARG_BOOL(3));
	bgv_row_bigint(&row, "pages_sent", resent.sent);
	bgv_row_bigint(&row, "pages_refused", resent.refused);
	bgv_row_text(&row, "detail", resent.refusal);
	bgv_row_number(&row, "start_lsn", PG_LSNOID, (int64) resent.before, false);
	bgv_row_number(&row, "end_lsn", PG_LSNOID, (int64) resent.after, false);
	return bgv_call_result(fcinfo, &row);
}

static void
add_node(FunctionCallInfo fcinfo, const BgvPeer *node)
{
	bool failed = node->state == BGV_PEER_FAILED;
	BgvRow row = {0};

	bgv_row_text(&row, "node", node->name);
	bgv_row_text(&row, "role",
				 failed ? "" : (node->is_standby ? "standby" : "primary"));
	bgv_row_text(&row, "health",
				 failed ? bgv_health_names[BGV_HEALTH_UNKNOWN] : node->health);
	bgv_row_number(&row, "open_errors", INT8OID, node->open_errors, failed);
	bgv_row_time(&row, "last_pass_finished",
				 failed ? 0 : node->last_pass_finished);
	bgv_row_text(&row, "error", node->excuse);
	bgv_call_add_row(fcinfo, &row);
}

Datum
bgv_get_nodes(PG_FUNCTION_ARGS)
{
	BgvPeer own = {BGV_PEER_SELF};
	BgvPeers *peers;
	BgvStatus status;
	const char *reason;

	bgv_call_begin_set(fcinfo);
	peers = bgv_peers_connect(bgv_settings.peers);
	bgv_status_read(&status);
	BGV_COPY_TEXT(own.name, bgv_node_name());
	BGV_COPY_TEXT(own.health,
				  bgv_health_names[bgv_status_health(&status, &reason)]);
	own.is_standby = RecoveryInProgress();
	own.open_errors = status.findings.open[BGV_ERROR];
	own.last_pass_finished = status.passes.last.finished_at;
	add_node(fcinfo, &own);
	bgv_peers_await_all(peers);
	for (int i = 0; i < peers->count; i++)
	{
		if (peers->items[i].state != BGV_PEER_SELF)
			add_node(fcinfo, &peers->items[i]);
	}
	return (Datum) 0;
}
