/*
 * deeppass.c
 *	  Takes the deep checks through one database, from the pass's position.
 *	  Runs in a visitor.
 */
#include "postgres.h"

#include "commands/dbcommands.h"
#include "executor/spi.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "compat.h"
#include "db/transaction.h"
#include "deep/amcheck.h"
#include "deep/deep.h"
#include "state/passes.h"
#include "text.h"

/* An index whose collation has changed is the likeliest to be wrong. */
static const char *const relations_query =
	"SELECT c.oid, EXISTS ("
	"  SELECT FROM pg_index i JOIN pg_collation l ON l.oid = ANY (i.indcollation)"
	"  WHERE i.indexrelid = c.oid AND l.oid = ANY (changed.collations)) AS urgent"
	" FROM pg_class c, ("
	"  SELECT array_agg(oid) AS collations FROM pg_collation"
	"  WHERE oid IN (SELECT unnest(indcollation) FROM pg_index)"
	"   AND CASE WHEN collprovider = 'd' THEN " BGV_DEFAULT_COLLATION_CHANGED_SQL
	"    ELSE collversion <> pg_collation_actual_version(oid) END) changed"
	" WHERE c.relkind IN ('r', 'm', 't', 'i') AND c.relpersistence <> 't'"
	" ORDER BY urgent DESC, c.oid";

typedef struct Agenda
{
	MemoryContext memory;
	uint64 count;
	BgvDeepPosition *items;
} Agenda;

static void
note_missing(const char *extensions)
{
	BgvPass pass = bgv_current_pass();
	const char *known = pass.deep_missing;
	char *entry =
		psprintf("%s (%s)", get_database_name(MyDatabaseId), extensions);
	char *list = psprintf("%s%s%s", known, known[0] ? ", " : "", entry);

	if (strstr(known, entry) != NULL)
		return;
	BGV_COPY_TEXT(bgv_pass_begin_edit()->deep_missing, list);
	bgv_pass_end_edit();
}

static void
make_agenda(void *argument)
{
	Agenda *agenda = argument;
	const char *missing = bgv_amcheck_missing();

	if (missing != NULL)
		note_missing(missing);
	if (missing != NULL && strchr(missing, ',') != NULL)
		return;
	SPI_connect();
	PushActiveSnapshot(GetTransactionSnapshot());
	if (SPI_execute(relations_query, true, 0) != SPI_OK_SELECT)
		elog(ERROR, "could not list relations");
	agenda->count = SPI_processed;
	agenda->items = MemoryContextAlloc(agenda->memory,
									   agenda->count * sizeof(BgvDeepPosition));
	for (uint64 i = 0; i < agenda->count; i++)
	{
		bool isnull;
		Datum relid = SPI_getbinval(SPI_tuptable->vals[i],
									SPI_tuptable->tupdesc, 1, &isnull);
		Datum urgent = SPI_getbinval(SPI_tuptable->vals[i],
									 SPI_tuptable->tupdesc, 2, &isnull);

		agenda->items[i] = (BgvDeepPosition){
			MyDatabaseId, !DatumGetBool(urgent), DatumGetObjectId(relid), 0};
	}
	PopActiveSnapshot();
	SPI_finish();
}

static void
note_block(BlockNumber block)
{
	bgv_pass_begin_edit()->deep_position.block = block;
	bgv_pass_end_edit();
}

/* Returns the error if the relations cannot be listed. */
ErrorData *
bgv_deep_check_database(BgvBudget *budget)
{
	Agenda agenda = {.memory = CurrentMemoryContext};
	MemoryContext scratch = AllocSetContextCreate(
		CurrentMemoryContext, "bgverify deep check", ALLOCSET_DEFAULT_SIZES);
	ErrorData *error = bgv_run_in_transaction(make_agenda, &agenda);
	BgvDeepPosition from = bgv_current_pass().deep_position;

	MemoryContextSwitchTo(scratch);
	for (uint64 i = 0; i < agenda.count && error == NULL; i++)
	{
		BgvDeepPosition item = agenda.items[i];

		if (item.past_urgent != from.past_urgent ? from.past_urgent
												 : item.relid < from.relid)
			continue;
		if (item.relid == from.relid)
			item.block = from.block;
		bgv_pass_begin_edit()->deep_position = item;
		bgv_pass_end_edit();
		if (!bgv_deep_check_relation(item.relid, item.block, budget,
									 note_block))
		{
			bgv_pass_begin_edit()->deep_skipped++;
			bgv_pass_end_edit();
		}
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(agenda.memory);
	return error;
}
