/*
 * opaque.c
 *	  Tells when an index's key, computed under pinned settings, is no evidence
 *	  against the index.  Runs in a step, for a doubted row.
 *
 * Two things cannot be tried with other values.  An application's own settings
 * are unknown.  And no other search_path is safe to run under: without the
 * writers' path most names raise an error, but a function can catch that, and
 * an overloaded name silently becomes a built-in one, as citext's "=" does.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_language.h"
#include "catalog/pg_proc.h"
#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"

#include "compat.h"
#include "deep/opaque.h"

static bool
has_own_search_path(HeapTuple function)
{
	bool isnull;
	Datum settings =
		SysCacheGetAttr(PROCOID, function, Anum_pg_proc_proconfig, &isnull);
	const struct varlena *list = isnull ? NULL : PG_DETOAST_DATUM(settings);

	return list != NULL &&
		   memmem(list, VARSIZE(list),
				  "search_path=", strlen("search_path=")) != NULL;
}

static bool node_may_read_session(Node *node, void *seen);

/* "seen" points at the list of the functions that have been looked into. */
static bool
function_may_read_session(Oid oid, void *seen)
{
	List **functions = seen;
	HeapTuple function;
	Oid language;
	bool isnull;
	Datum body;

	if (oid < FirstNormalObjectId)
		return func_volatile(oid) != PROVOLATILE_IMMUTABLE;
	function = SearchSysCacheCopy1(PROCOID, ObjectIdGetDatum(oid));
	if (function == NULL || list_member_oid(*functions, oid))
		return false;
	*functions = lappend_oid(*functions, oid);
	language = ((Form_pg_proc) GETSTRUCT(function))->prolang;
	if (language == INTERNALlanguageId || language == ClanguageId)
		return false;

	/* The names of a body in the standard's form are bound. */
	body = SysCacheGetAttr(PROCOID, function, Anum_pg_proc_prosqlbody, &isnull);
	if (!isnull)
		return node_may_read_session(stringToNode(TextDatumGetCString(body)),
									 seen);
	body = SysCacheGetAttr(PROCOID, function, Anum_pg_proc_prosrc, &isnull);
	return !has_own_search_path(function) ||
		   strcasestr(TextDatumGetCString(body), "current_setting") != NULL;
}

static bool
node_may_read_session(Node *node, void *seen)
{
	if (node == NULL)
		return false;
	if (IsA(node, SQLValueFunction))
		return true;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, node_may_read_session, seen,
								 0);
	return check_functions_in_node(node, function_may_read_session, seen) ||
		   expression_tree_walker(node, node_may_read_session, seen);
}

/* "tree" is as pg_index has it, or NULL. */
bool
bgv_tree_may_read_session(const char *tree)
{
	List *seen = NIL;

	return tree != NULL && node_may_read_session(stringToNode(tree), &seen);
}
