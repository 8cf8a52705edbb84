/*
 * databases.c
 *	  Reads pg_database.  Runs in the sweeper and the reporter.
 */
#include "postgres.h"

#include <locale.h>

#include "access/heapam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/tableam.h"
#include "catalog/pg_database.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/pg_locale.h"
#include "utils/rel.h"

#include "compat.h"
#include "db/databases.h"
#include "db/transaction.h"

BgvDatabases bgv_databases;

/* Before PostgreSQL 15 these columns are names, and since then text. */
static void
copy_locale(NameData *locale, HeapTuple tuple, int column, TupleDesc columns)
{
	bool isnull;
	Datum value = heap_getattr(tuple, column, columns, &isnull);

	if (isnull)
		return;
	if (TupleDescAttr(columns, column - 1)->attlen > 0)
		*locale = *DatumGetName(value);
	else if (VARATT_IS_SHORT(DatumGetPointer(value)) &&
			 !VARATT_IS_EXTERNAL(DatumGetPointer(value)))
		namestrcpy(locale, TextDatumGetCString(value));
}

static void
read_catalog(void *argument)
{
	Relation catalog = table_open(DatabaseRelationId, AccessShareLock);
	TableScanDesc scan = table_beginscan_catalog(catalog, 0, NULL);
	List *found = NIL;
	ListCell *cell;
	HeapTuple tuple;
	BgvDatabase *items;

	while ((tuple = heap_getnext(scan, ForwardScanDirection)) != NULL)
	{
		Form_pg_database form = (Form_pg_database) GETSTRUCT(tuple);
		BgvDatabase *database;

		/* It is being dropped, or its drop was interrupted. */
		if (form->datconnlimit == DATCONNLIMIT_INVALID_DB)
			continue;
		database = palloc(sizeof(BgvDatabase));
		*database =
			(BgvDatabase){form->oid, form->dattablespace, form->datfrozenxid,
						  form->datminmxid, form->datname};
		copy_locale(&database->collate, tuple, Anum_pg_database_datcollate,
					RelationGetDescr(catalog));
		copy_locale(&database->ctype, tuple, Anum_pg_database_datctype,
					RelationGetDescr(catalog));
		found = lappend(found, database);
	}
	table_endscan(scan);
	table_close(catalog, AccessShareLock);
	if (found == NIL)
		elog(ERROR, "pg_database is empty");

	items = MemoryContextAlloc(TopMemoryContext,
							   list_length(found) * sizeof(BgvDatabase));
	foreach(cell, found)
		items[foreach_current_index(cell)] = *(BgvDatabase *) lfirst(cell);
	qsort(items, list_length(found), sizeof(BgvDatabase), oid_cmp);
	if (bgv_databases.items != NULL)
		pfree(bgv_databases.items);
	bgv_databases = (BgvDatabases){true, list_length(found), items};
}

/* On failure the last list stays, but no database counts as gone. */
void
bgv_databases_refresh(void)
{
	ErrorData *error = bgv_run_in_transaction(read_catalog, NULL);

	if (error != NULL)
	{
		bgv_databases.current = false;
		FreeErrorData(error);
	}
}

const BgvDatabase *
bgv_database_by_oid(Oid oid)
{
	if (bgv_databases.count == 0)
		return NULL;
	return bsearch(&oid, bgv_databases.items, bgv_databases.count,
				   sizeof(BgvDatabase), oid_cmp);
}

const BgvDatabase *
bgv_database_by_name(const char *name)
{
	for (int i = 0; i < bgv_databases.count; i++)
	{
		if (strcmp(NameStr(bgv_databases.items[i].name), name) == 0)
			return &bgv_databases.items[i];
	}
	return NULL;
}

/* If the system lacks it, as after an upgrade, no session can connect. */
bool
bgv_database_has_locale(const BgvDatabase *database)
{
	return NameStr(database->collate)[0] != '\0' &&
		   NameStr(database->ctype)[0] != '\0' &&
		   check_locale(LC_COLLATE, NameStr(database->collate), NULL) &&
		   check_locale(LC_CTYPE, NameStr(database->ctype), NULL);
}

/* Dropped, or not yet committed. */
bool
bgv_database_is_gone(Oid oid)
{
	return OidIsValid(oid) && bgv_databases.current &&
		   bgv_database_by_oid(oid) == NULL;
}

/* Empty if unknown. */
const char *
bgv_database_name(Oid oid)
{
	const BgvDatabase *database = bgv_database_by_oid(oid);

	return database != NULL ? NameStr(database->name) : "";
}
