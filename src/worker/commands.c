/*
 * commands.c
 *	  Steps aside for commands that need a database to themselves, and notices
 *	  those that replace a damaged file or give history a place.  Runs in every
 *	  session.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/namespace.h"
#include "catalog/pg_authid.h"
#include "catalog/pg_class_d.h"
#include "catalog/pg_database.h"
#include "commands/dbcommands.h"
#include "commands/defrem.h"
#include "miscadmin.h"
#include "nodes/parsenodes.h"
#include "utils/acl.h"
#include "utils/syscache.h"

#include "judge/replaced.h"
#include "state/changes.h"
#include "state/store.h"
#include "worker/commands.h"
#include "worker/jobs.h"

static DefElem *
option_named(List *options, const char *name)
{
	ListCell *cell;

	foreach(cell, options)
	{
		if (strcmp(lfirst_node(DefElem, cell)->defname, name) == 0)
			return lfirst(cell);
	}
	return NULL;
}

/* The database that this command needs to be without sessions, or NULL. */
static const char *
database_to_vacate(Node *statement)
{
	DefElem *option;

	switch (nodeTag(statement))
	{
		case T_DropdbStmt:
			return ((DropdbStmt *) statement)->dbname;
		case T_CreatedbStmt:
			option =
				option_named(((CreatedbStmt *) statement)->options, "template");
			return option != NULL && option->arg != NULL ? defGetString(option)
														 : "template1";
		case T_RenameStmt:
			return ((RenameStmt *) statement)->renameType == OBJECT_DATABASE
					   ? ((RenameStmt *) statement)->subname
					   : NULL;
		case T_AlterDatabaseStmt:
			option = option_named(((AlterDatabaseStmt *) statement)->options,
								  "tablespace");
			return option != NULL ? ((AlterDatabaseStmt *) statement)->dbname
								  : NULL;
		default:
			return NULL;
	}
}

/*
 * A command that is bound to be refused must not interrupt a check.  The
 * server's own tests would raise an error for a database that was just dropped.
 */
static bool
may_be_allowed(Node *statement, Oid database)
{
	HeapTuple tuple;

	if (superuser())
		return true;
	if (IsA(statement, CreatedbStmt))
	{
		tuple = SearchSysCacheCopy1(AUTHOID, ObjectIdGetDatum(GetUserId()));
		return tuple != NULL &&
			   ((Form_pg_authid) GETSTRUCT(tuple))->rolcreatedb;
	}
	tuple = SearchSysCacheCopy1(DATABASEOID, ObjectIdGetDatum(database));
	return tuple != NULL &&
		   has_privs_of_role(GetUserId(),
							 ((Form_pg_database) GETSTRUCT(tuple))->datdba);
}

/* The relation whose contents this command computes or sets anew, or NULL. */
static RangeVar *
relation_to_renew(Node *statement)
{
	if (IsA(statement, RefreshMatViewStmt) &&
		!((RefreshMatViewStmt *) statement)->concurrent)
		return ((RefreshMatViewStmt *) statement)->relation;
	if (IsA(statement, AlterSeqStmt) &&
		option_named(((AlterSeqStmt *) statement)->options, "restart") != NULL)
		return ((AlterSeqStmt *) statement)->sequence;
	return NULL;
}

/* The server calls this for each relation, partitions and cascades included. */
void
bgv_on_object_access(ObjectAccessType access, Oid catalog, Oid object)
{
	if (catalog != RelationRelationId || bgv_store_is_empty())
		return;
	if (access == OAT_TRUNCATE)
		bgv_note_emptying(object);
	else if (access == OAT_POST_ALTER)
		bgv_note_alteration(object);
}

void
bgv_before_command(Node *statement)
{
	const char *name = database_to_vacate(statement);
	Oid database = name != NULL ? get_database_oid(name, true) : InvalidOid;

	if (relation_to_renew(statement) != NULL && !bgv_store_is_empty())
		bgv_note_emptying(
			RangeVarGetRelid(relation_to_renew(statement), NoLock, true));
	if (OidIsValid(database) && may_be_allowed(statement, database))
		bgv_evict_visitors(database);

	if (name != NULL || IsA(statement, CreateExtensionStmt) ||
		IsA(statement, AlterExtensionStmt))
		bgv_request_history_retry();
}
