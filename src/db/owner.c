/*
 * owner.c
 *	  Identifies a file's relation.  Runs in a visitor or a session; in the
 *	  sweeper, which has no database, every owner is unknown.
 *
 * AccessShareLock on a committed relation excludes truncation, and all the
 * commands that write its files without going through shared buffers.  The
 * relation is never opened, so a damaged one cannot raise an error here.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/transam.h"
#include "catalog/catalog.h"
#include "catalog/dependency.h"
#include "catalog/indexing.h"
#include "catalog/pg_depend.h"
#include "catalog/pg_index.h"
#include "commands/dbcommands.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "compat.h"
#include "db/databases.h"
#include "db/locks.h"
#include "db/owner.h"
#include "db/runas.h"
#include "db/transaction.h"
#include "state/workers.h"
#include "text.h"
#include "wait.h"

/* Temporary relations are private to their sessions. */
bool
bgv_class_has_files(Form_pg_class form)
{
	return RELKIND_HAS_STORAGE(form->relkind) &&
		   form->relpersistence != RELPERSISTENCE_TEMP;
}

BgvFork
bgv_class_fork(Form_pg_class form)
{
	return (BgvFork){
		.database = form->relisshared ? InvalidOid : MyDatabaseId,
		.tablespace = OidIsValid(form->reltablespace) ? form->reltablespace
													  : MyDatabaseTableSpace,
		.number =
			OidIsValid(form->relfilenode)
				? form->relfilenode
				: RelationMapOidToFilenumber(form->oid, form->relisshared),
		.fork = MAIN_FORKNUM,
	};
}

/* Other access methods are held to no rule that the server does not have. */
BgvRules
bgv_class_rules(Form_pg_class form)
{
	bool built_in = form->relam < FirstGenbkiObjectId;
	BgvRules rules = {
		.layout = bgv_layout_of_class(form->relkind, form->relam),
		.logged = built_in && form->relpersistence == RELPERSISTENCE_PERMANENT,
		.never_empty = built_in && (form->relkind == RELKIND_INDEX ||
									form->relkind == RELKIND_SEQUENCE),
		.unlogged = form->relpersistence == RELPERSISTENCE_UNLOGGED,
		.had_map = form->relallvisible > 0,
	};

	return rules;
}

Oid
bgv_table_of_toast(Oid toast)
{
	Relation catalog = table_open(DependRelationId, AccessShareLock);
	ScanKeyData keys[2];
	SysScanDesc scan;
	HeapTuple tuple;
	Oid table = InvalidOid;

	ScanKeyInit(&keys[0], Anum_pg_depend_classid, BTEqualStrategyNumber,
				F_OIDEQ, ObjectIdGetDatum(RelationRelationId));
	ScanKeyInit(&keys[1], Anum_pg_depend_objid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(toast));
	scan = systable_beginscan(catalog, DependDependerIndexId, true, NULL,
							  lengthof(keys), keys);
	while ((tuple = systable_getnext(scan)) != NULL)
	{
		Form_pg_depend form = (Form_pg_depend) GETSTRUCT(tuple);

		if (form->deptype == DEPENDENCY_INTERNAL &&
			form->refclassid == RelationRelationId)
			table = form->refobjid;
	}
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);

	/* Catalogs have no dependencies, but their TOAST names never change. */
	if (!OidIsValid(table) && IsCatalogRelationOid(toast))
		table = atooid(get_rel_name(toast) + strlen("pg_toast_"));
	return table;
}

static const char *
qualified_name(Oid relid)
{
	char *name = get_rel_name(relid);
	char *schema = get_namespace_name(get_rel_namespace(relid));
	int settings_level;

	if (name == NULL || schema == NULL)
		return "";

	/* A finding's names are spelled one way, whichever session makes it. */
	settings_level = NewGUCNestLevel();
	bgv_pin_setting("quote_all_identifiers", "off");
	name = quote_qualified_identifier(schema, name);
	AtEOXact_GUC(false, settings_level);
	return bgv_text_from_database(name);
}

static void
describe(Form_pg_class form, BgvOwner *owner)
{
	BgvNames *names = &owner->names;
	Oid table = form->oid;

	owner->ownership = BGV_OWNED;
	owner->rules = bgv_class_rules(form);
	names->relid = form->oid;
	names->relkind = form->relkind;
	BGV_COPY_TEXT(names->relation, qualified_name(form->oid));
	if (form->relkind == RELKIND_INDEX)
	{
		HeapTuple tuple =
			SearchSysCacheCopy1(INDEXRELID, ObjectIdGetDatum(form->oid));
		Form_pg_index index;

		if (tuple == NULL)
			elog(ERROR, "cache lookup failed for index %u", form->oid);
		index = (Form_pg_index) GETSTRUCT(tuple);
		table = index->indrelid;
		names->needs_plain_reindex =
			index->indisexclusion || IsCatalogRelationOid(table);
		if (!index->indisready)
			owner->ownership = BGV_OWNER_UNREADY;
	}
	if (get_rel_relkind(table) == RELKIND_TOASTVALUE)
		table = bgv_table_of_toast(table);
	if (table != form->oid && OidIsValid(table))
	{
		names->table_relid = table;
		names->table_relkind = get_rel_relkind(table);
		BGV_COPY_TEXT(names->table_name, qualified_name(table));
	}
}

/* Needs a transaction, whose end releases the lock. */
void
bgv_owner_lock(const BgvFork *fork, BgvOwner *owner)
{
	Oid relid = RelidByRelfilenumber(fork->tablespace, fork->number);
	const char *datname =
		OidIsValid(fork->database) ? get_database_name(fork->database) : NULL;
	HeapTuple tuple;
	Form_pg_class form;
	BgvFork current;

	*owner = (BgvOwner){.ownership = BGV_UNOWNED};
	if (datname != NULL)
		BGV_COPY_TEXT(owner->names.datname, datname);
	if (!OidIsValid(relid))
		return;
	if (!ConditionalLockRelationOid(relid, AccessShareLock))
	{
		owner->ownership = BGV_OWNER_BUSY;
		return;
	}

	/* It may have been dropped or rewritten before the lock was ours. */
	tuple = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(relid));
	if (tuple == NULL)
		return;
	form = (Form_pg_class) GETSTRUCT(tuple);
	current = bgv_class_fork(form);
	if (bgv_class_has_files(form) && bgv_same_relation(&current, fork))
		describe(form, owner);
}

/* Needs a transaction, but no lock. */
void
bgv_class_names(Form_pg_class form, BgvNames *names)
{
	BgvOwner owner = {0};
	const char *datname =
		form->relisshared ? NULL : get_database_name(MyDatabaseId);

	if (datname != NULL)
		BGV_COPY_TEXT(owner.names.datname, datname);
	if (form->relkind != RELKIND_INDEX ||
		SearchSysCacheExists1(INDEXRELID, ObjectIdGetDatum(form->oid)))
		describe(form, &owner);
	else
	{
		owner.names.relid = form->oid;
		owner.names.relkind = form->relkind;
		BGV_COPY_TEXT(owner.names.relation, qualified_name(form->oid));
	}
	*names = owner.names;
}

typedef struct Call
{
	const BgvFork *fork;
	BgvOwnerWork work;
	void *argument;
	bool work_began;
} Call;

static void
lock_and_work(void *argument)
{
	Call *call = argument;
	BgvOwner owner = {.ownership = BGV_OWNER_BUSY};

	if (bgv_locks_are_welcome())
		bgv_owner_lock(call->fork, &owner);
	call->work_began = true;
	call->work(&owner, call->argument);
}

/*
 * Calls "work" with the file's owner, locked if it has one, and releases the
 * lock.  If the work is interrupted, it is called again as BGV_OWNER_BUSY.
 */
void
bgv_with_owner(const BgvFork *fork, BgvOwnerWork work, void *argument)
{
	Call call = {fork, work, argument, false};
	BgvOwner owner = {.ownership = BGV_OWNER_UNKNOWN};

	if (OidIsValid(MyDatabaseId))
	{
		ErrorData *error = bgv_run_in_transaction(lock_and_work, &call);

		if (error == NULL)
			return;
		if (!bgv_in_worker ||
			(call.work_began && !bgv_error_is_transient(error)))
			ReThrowError(error);
		if (bgv_error_is_transient(error))
			owner.ownership = BGV_OWNER_BUSY;
		FreeErrorData(error);
	}
	else
		bgv_heartbeat();
	if (OidIsValid(fork->database) &&
		bgv_database_by_oid(fork->database) == NULL)
		bgv_databases_refresh();
	BGV_COPY_TEXT(owner.names.datname, bgv_database_name(fork->database));
	work(&owner, argument);
}
