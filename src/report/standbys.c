/*
 * standbys.c
 *	  Stores what standbys cannot store themselves.  Runs in the healer's
 *	  visitor of bgverify.database, with no transaction open while it waits.
 *
 * A standby sends values only, one in each row.  Their names and types are this
 * node's own, so nothing that a peer sends becomes part of a statement.
 */
#include "postgres.h"

#include "lib/stringinfo.h"

#include "remedy/peers.h"
#include "report/history.h"
#include "report/standbys.h"
#include "settings.h"

typedef enum UnstoredColumn
{
	UNSTORED_ID,
	UNSTORED_VERSION,
	UNSTORED_NUMBER,
	UNSTORED_TEXT,
	UNSTORED_COLUMNS
} UnstoredColumn;

/* What is left waits for the next visit. */
#define MAX_BATCHES 100

static void
read_entry(const PGresult *result, int start, BgvHistoryEntry *entry)
{
	entry->id = bgv_result_number(result, start, UNSTORED_ID);
	entry->version = bgv_result_number(result, start, UNSTORED_VERSION);
	for (int i = 0; i < entry->row.count; i++)
	{
		BgvColumn *column = &entry->row.columns[i];

		column->isnull = PQgetisnull(result, start + i, UNSTORED_NUMBER);
		column->number = bgv_result_number(result, start + i, UNSTORED_NUMBER);
		column->text = PQgetvalue(result, start + i, UNSTORED_TEXT);
	}
}

/* Returns how many it stored.  The peer hears of them after the commit. */
static int
collect_batch(BgvPeers *peers, BgvPeer *peer, BgvHistoryTable table,
			  ErrorData **error)
{
	const PGresult *result = bgv_peer_ask(
		peers, peer, false,
		psprintf("SELECT * FROM bgverify.get_unstored(%d)", (int) table));
	BgvRow blank = bgv_history_blank_row(table);
	int count = result != NULL && PQnfields(result) == UNSTORED_COLUMNS
					? Min(PQntuples(result) / blank.count, BGV_HISTORY_BATCH)
					: 0;
	BgvHistoryEntry *entries = palloc(count * sizeof(BgvHistoryEntry));
	StringInfoData stored;

	initStringInfo(&stored);
	for (int i = 0; i < count; i++)
	{
		entries[i].row = blank;
		read_entry(result, i * blank.count, &entries[i]);
		appendStringInfo(&stored, "%s(" INT64_FORMAT ", %u)", i > 0 ? ", " : "",
						 entries[i].id, entries[i].version);
	}
	if (count > 0 &&
		(*error = bgv_history_write(table, entries, count)) == NULL)
		(void) bgv_peer_ask(
			peers, peer, false,
			psprintf(
				"SELECT bgverify.mark_stored(%d, id, version) FROM (VALUES %s) s (id, version)",
				(int) table, stored.data));
	pfree(entries);
	return count;
}

static ErrorData *
collect_from(BgvPeers *peers, BgvPeer *peer)
{
	ErrorData *error = NULL;

	for (BgvHistoryTable table = 0; table < BGV_HISTORY_TABLES; table++)
	{
		for (int i = 0;
			 i < MAX_BATCHES && error == NULL && peer->state == BGV_PEER_READY;
			 i++)
		{
			if (collect_batch(peers, peer, table, &error) < BGV_HISTORY_BATCH)
				break;
		}
	}
	return error;
}

/* Serves each standby as soon as it has answered. */
ErrorData *
bgv_collect_standbys_history(void)
{
	BgvPeers *peers = bgv_peers_connect(bgv_settings.peers);
	ErrorData *error = NULL;

	for (bool any_left = true; any_left && error == NULL;)
	{
		any_left = bgv_peers_advance(peers, 1000);
		for (int i = 0; i < peers->count && error == NULL; i++)
		{
			BgvPeer *peer = &peers->items[i];

			if (peer->state != BGV_PEER_READY)
				continue;
			if (peer->is_standby)
				error = collect_from(peers, peer);
			bgv_peer_leave(peer);
		}
	}
	return error;
}
