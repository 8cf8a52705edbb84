/*
 * opaque.c
 *	  Tells when an index's key, computed under pinned settings, is no evidence
 *	  against the index.  Runs in a step, for a doubted row.
 *
 * Two things cannot be tried with other values.  An application's own settings
 * are unknown.  And no other search_path is safe to run under: without the
 * writers' path most names raise an error, but an operator on an extension's
 * type silently becomes a built-in one, as citext's "=" becomes that of text.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_language.h"
#include "catalog/pg_proc.h"
#include "nodes/nodeFuncs.h"

#include "compat.h"
#include "deep/opaque.h"

typedef struct Survey
{
	bool has_own_type;
	bool looks_names_up;
	bool reads_settings;
} Survey;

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

static bool
survey_function(Oid oid, void *argument)
{
	Survey *survey = argument;
	HeapTuple function = SearchSysCacheCopy1(PROCOID, ObjectIdGetDatum(oid));
	Oid language;
	bool isnull;
	char *source;

	if (oid < FirstNormalObjectId || function == NULL)
		return false;
	language = ((Form_pg_proc) GETSTRUCT(function))->prolang;
	if (language == INTERNALlanguageId || language == ClanguageId)
		return false;
	source = TextDatumGetCString(
		SysCacheGetAttr(PROCOID, function, Anum_pg_proc_prosrc, &isnull));
	survey->reads_settings |= strcasestr(source, "current_setting") != NULL;

	/* A body in the standard's form has no source, and its names are bound. */
	survey->looks_names_up |=
		source[0] != '\0' && !has_own_search_path(function);
	return false;
}

static bool
survey_node(Node *node, void *argument)
{
	Survey *survey = argument;

	if (node == NULL)
		return false;
	if (IsA(node, Var))
		survey->has_own_type |= ((Var *) node)->vartype >= FirstNormalObjectId;
	(void) check_functions_in_node(node, survey_function, survey);
	return expression_tree_walker(node, survey_node, survey);
}

/* "tree" is as pg_index has it, or NULL. */
bool
bgv_tree_may_read_session(const char *tree)
{
	Survey survey = {0};

	if (tree != NULL)
		(void) survey_node(stringToNode(tree), &survey);
	return survey.reads_settings ||
		   (survey.has_own_type && survey.looks_names_up);
}
