/*
 * collations.c
 *	  Keeps the versions of the collations that a database's indexes use, as
 *	  they were when those indexes were last due.  Runs in a visitor.
 *
 * The recorded version alone would not do.  It stays different until someone
 * refreshes it, who need not have rebuilt anything, and 14 records none for a
 * database's default.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/tableam.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_index.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/syscache.h"

#include "compat.h"
#include "crc.h"
#include "db/transaction.h"
#include "deep/collations.h"
#include "io/ownfile.h"
#include "io/seal.h"
#include "state/round.h"

#define SUFFIX ".collations"
#define LARGEST_FILE ((size_t) 1024 * 1024)

static const BgvFileFormat format = {0x4F564742 /* "BGVO" */, 1};

typedef struct Version
{
	Oid collation;
	uint32 hash; /* of the actual version, and of whether it is the recorded */
} Version;

typedef struct Comparison
{
	BgvCollationChange *change;
	MemoryContext memory;
	StringInfoData saved;
	List *changed;
} Comparison;

static const Version *
find_version(const StringInfoData *versions, Oid collation)
{
	for (size_t i = 0; i < versions->len / sizeof(Version); i++)
	{
		if (((const Version *) versions->data)[i].collation == collation)
			return (const Version *) versions->data + i;
	}
	return NULL;
}

/* Either is NULL where there is none. */
static void
read_versions(Oid collation, char **recorded, char **actual)
{
	LOCAL_FCINFO(call, 1);
	HeapTuple tuple;
	Datum version;
	bool isnull;

	*recorded = *actual = NULL;
	if (collation == DEFAULT_COLLATION_OID)
	{
		bgv_default_collation_versions(recorded, actual);
		return;
	}
	tuple = SearchSysCacheCopy1(COLLOID, ObjectIdGetDatum(collation));
	if (tuple == NULL)
		return;
	version =
		SysCacheGetAttr(COLLOID, tuple, Anum_pg_collation_collversion, &isnull);
	*recorded = isnull ? NULL : TextDatumGetCString(version);
	InitFunctionCallInfoData(*call, NULL, 1, InvalidOid, NULL, NULL);
	call->args[0] = (NullableDatum){ObjectIdGetDatum(collation), false};
	version = pg_collation_actual_version(call);
	*actual = call->isnull ? NULL : TextDatumGetCString(version);
}

typedef struct Look
{
	Version version;
	bool differs; /* from the recorded one */
} Look;

static void
look_at_version(void *argument)
{
	Look *look = argument;
	char *recorded;
	char *actual;

	read_versions(look->version.collation, &recorded, &actual);
	look->differs =
		recorded != NULL && actual != NULL && strcmp(recorded, actual) != 0;
	if (actual != NULL)
		look->version.hash = bgv_crc(actual, strlen(actual));
	if (look->differs)
		look->version.hash += bgv_crc(recorded, strlen(recorded)) | 1;
}

/* A locale that has gone raises an error, which the indexes' checks will tell.
 */
static bool
has_changed(Comparison *comparison, Oid collation)
{
	if (find_version(&comparison->change->versions, collation) == NULL)
	{
		const Version *saved = find_version(&comparison->saved, collation);
		Look look = {{collation}, true};
		ErrorData *error = bgv_run_in_transaction(look_at_version, &look);

		if (error != NULL && bgv_error_is_transient(error))
			ReThrowError(error);
		appendBinaryStringInfo(&comparison->change->versions,
							   (char *) &look.version, sizeof(Version));
		comparison->change->are_saved &= saved != NULL;
		if (saved != NULL ? saved->hash != look.version.hash : look.differs)
			comparison->changed = lappend_oid(comparison->changed, collation);
	}
	return list_member_oid(comparison->changed, collation);
}

static void
scan_indexes(void *argument)
{
	Comparison *comparison = argument;
	BgvCollationChange *change = comparison->change;
	Relation catalog = table_open(IndexRelationId, AccessShareLock);
	TableScanDesc scan = table_beginscan_catalog(catalog, 0, NULL);
	HeapTuple tuple;

	while ((tuple = heap_getnext(scan, ForwardScanDirection)) != NULL)
	{
		Form_pg_index form = (Form_pg_index) GETSTRUCT(tuple);
		bool isnull;
		const oidvector *collations = (oidvector *) DatumGetPointer(
			heap_getattr(tuple, Anum_pg_index_indcollation,
						 RelationGetDescr(catalog), &isnull));
		bool is_due = false;
		MemoryContext transaction_memory;

		for (int i = 0; !isnull && i < Min(form->indnkeyatts, INDEX_MAX_KEYS);
			 i++)
			is_due |= OidIsValid(collations->values[i]) &&
					  has_changed(comparison, collations->values[i]);
		if (!is_due)
			continue;
		transaction_memory = MemoryContextSwitchTo(comparison->memory);
		change->indexes = lappend_oid(change->indexes, form->indexrelid);
		change->tables = lappend_oid(change->tables, form->indrelid);
		change->are_saved = false;
		MemoryContextSwitchTo(transaction_memory);
	}
	table_endscan(scan);
	table_close(catalog, AccessShareLock);
}

/* Returns the error if the catalogs cannot tell. */
ErrorData *
bgv_collations_compare(BgvCollationChange *change)
{
	Comparison comparison = {change, CurrentMemoryContext};

	*change = (BgvCollationChange){.are_saved = true};
	initStringInfo(&change->versions);
	if (bgv_read_file(bgv_deeplog_path(MyDatabaseId, SUFFIX), LARGEST_FILE,
					  &comparison.saved) != 0 ||
		!bgv_unseal(&comparison.saved, format))
		resetStringInfo(&comparison.saved);
	return bgv_run_in_transaction(scan_indexes, &comparison);
}

/* Call once the indexes have been checked. */
void
bgv_collations_save(BgvCollationChange *change)
{
	if (change->are_saved)
		return;
	bgv_seal(&change->versions, format);
	(void) bgv_replace_file(bgv_deeplog_path(MyDatabaseId, SUFFIX),
							change->versions.data, change->versions.len);
}

/* Asks for a round if any index is due.  Returns the error if it cannot tell.
 */
ErrorData *
bgv_collations_survey(void)
{
	BgvCollationChange change;
	ErrorData *error = bgv_collations_compare(&change);

	if (error == NULL && change.indexes != NIL)
		bgv_round_request_collations();
	else if (error == NULL)
		bgv_collations_save(&change);
	return error;
}
