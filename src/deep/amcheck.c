/*
 * amcheck.c
 *	  Calls the functions of amcheck and pg_visibility, where a database has
 *	  them.  Runs in a visitor or a session, with a snapshot.
 *
 * A function is found by its extension and called by its OID, so no user can
 * put another of the same name in its place.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/dependency.h"
#include "catalog/pg_am_d.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type_d.h"
#include "commands/extension.h"
#include "executor/executor.h"
#include "funcapi.h"
#include "nodes/makefuncs.h"
#include "utils/builtins.h"
#include "utils/catcache.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/syscache.h"

#include "deep/amcheck.h"

/* Enough to find every bad block of a range, and a bound for a whole map. */
#define MAX_COMPLAINTS 10000

static Oid
find_function(const char *extension, const char *name, int argument_count)
{
	Oid extension_oid = get_extension_oid(extension, true);
	CatCList *candidates =
		SearchSysCacheList1(PROCNAMEARGSNSP, CStringGetDatum(name));
	Oid found = InvalidOid;

	for (int i = 0; i < candidates->n_members && OidIsValid(extension_oid); i++)
	{
		Form_pg_proc form =
			(Form_pg_proc) GETSTRUCT(&candidates->members[i]->tuple);

		if (form->pronargs == argument_count &&
			getExtensionOfObject(ProcedureRelationId, form->oid) ==
				extension_oid)
			found = form->oid;
	}
	ReleaseSysCacheList(candidates);
	return found;
}

static Oid
heap_checker(void)
{
	return find_function("amcheck", "verify_heapam", 6);
}

static Oid
index_checker(Oid access_method)
{
	Oid with_uniqueness = find_function("amcheck", "bt_index_check", 3);

	if (access_method == GIN_AM_OID)
		return find_function("amcheck", "gin_index_check", 1);
	if (access_method != BTREE_AM_OID)
		return InvalidOid;
	return OidIsValid(with_uniqueness)
			   ? with_uniqueness
			   : find_function("amcheck", "bt_index_check", 2);
}

/* Ask this first, in the transaction that runs the check. */
bool
bgv_amcheck_can_check(BgvKind kind, Oid access_method)
{
	if (kind == BGV_KIND_VISIBILITY_MAP)
		return OidIsValid(find_function("pg_visibility", "pg_check_frozen", 1));
	return OidIsValid(kind == BGV_KIND_HEAP ? heap_checker()
											: index_checker(access_method));
}

/* The extensions that this database lacks, or NULL. */
const char *
bgv_amcheck_missing(void)
{
	bool amcheck = bgv_amcheck_can_check(BGV_KIND_HEAP, HEAP_TABLE_AM_OID);

	if (bgv_amcheck_can_check(BGV_KIND_VISIBILITY_MAP, HEAP_TABLE_AM_OID))
		return amcheck ? NULL : "amcheck";
	return amcheck ? "pg_visibility" : "amcheck, pg_visibility";
}

static Const *
constant(Oid type, Datum value)
{
	return makeConst(type, -1, InvalidOid, get_typlen(type), value, false,
					 get_typbyval(type));
}

typedef struct Rows
{
	Tuplestorestate *store;
	TupleTableSlot *slot;
} Rows;

static Rows
call_for_rows(Oid function, List *arguments)
{
	FuncExpr *call =
		makeFuncExpr(function, get_func_rettype(function), arguments,
					 InvalidOid, InvalidOid, COERCE_EXPLICIT_CALL);
	ExprContext *context = CreateStandaloneExprContext();
	TupleDesc columns;
	Rows rows;

	call->funcretset = get_func_retset(function);
	if (get_expr_result_type((Node *) call, NULL, &columns) == TYPEFUNC_SCALAR)
	{
		columns = CreateTemplateTupleDesc(1);
		TupleDescInitEntry(columns, 1, "value", call->funcresulttype, -1, 0);
	}
	rows.store = ExecMakeTableFunctionResult(
		ExecInitTableFunctionResult((Expr *) call, context, NULL), context,
		AllocSetContextCreate(CurrentMemoryContext, "arguments",
							  ALLOCSET_SMALL_SIZES),
		columns, false);
	rows.slot = MakeSingleTupleTableSlot(columns, &TTSOpsMinimalTuple);
	return rows;
}

static bool
next_row(Rows *rows)
{
	if (!tuplestore_gettupleslot(rows->store, true, false, rows->slot))
		return false;
	slot_getallattrs(rows->slot);
	return true;
}

/* Keeps the first for each block.  Checks complain in order of block. */
static List *
complain(List *complaints, BlockNumber block, char *message)
{
	BgvComplaint *complaint;

	if (list_length(complaints) >= MAX_COMPLAINTS ||
		(complaints != NIL &&
		 ((BgvComplaint *) llast(complaints))->block == block))
		return complaints;
	complaint = palloc(sizeof(BgvComplaint));
	*complaint = (BgvComplaint){block, message};
	return lappend(complaints, complaint);
}

List *
bgv_amcheck_check_heap(Oid table, BlockNumber first, BlockNumber last)
{
	Oid function = heap_checker();
	List *arguments =
		list_make4(constant(REGCLASSOID, ObjectIdGetDatum(table)),
				   /* on_error_stop */ makeBoolConst(false, false),
				   /* check_toast */ makeBoolConst(true, false),
				   /* skip */ constant(TEXTOID, CStringGetTextDatum("none")));
	List *complaints = NIL;
	Rows rows;

	arguments = lappend(arguments, constant(INT8OID, Int64GetDatum(first)));
	arguments = lappend(arguments, constant(INT8OID, Int64GetDatum(last)));
	for (rows = call_for_rows(function, arguments); next_row(&rows);)
		complaints =
			complain(complaints, DatumGetInt64(rows.slot->tts_values[0]),
					 TextDatumGetCString(rows.slot->tts_values[3]));
	tuplestore_end(rows.store);
	return complaints;
}

/*
 * pg_check_visible() can blame a healthy page, as the horizon that it compares
 * with may move back.  A page whose own flag contradicts the map is certain.
 */
static bool
page_contradicts_map(Oid table, BlockNumber block)
{
	Rows rows =
		call_for_rows(find_function("pg_visibility", "pg_visibility", 2),
					  list_make2(constant(REGCLASSOID, ObjectIdGetDatum(table)),
								 constant(INT8OID, Int64GetDatum(block))));
	bool contradicts = next_row(&rows) &&
					   DatumGetBool(rows.slot->tts_values[0]) &&
					   !DatumGetBool(rows.slot->tts_values[2]);

	tuplestore_end(rows.store);
	return contradicts;
}

static List *
check_map_with(const char *name, Oid table, bool needs_contradiction,
			   char *message)
{
	Oid function = find_function("pg_visibility", name, 1);
	BlockNumber previous = InvalidBlockNumber;
	List *complaints = NIL;
	Rows rows;

	for (rows = call_for_rows(
			 function,
			 list_make1(constant(REGCLASSOID, ObjectIdGetDatum(table))));
		 list_length(complaints) < MAX_COMPLAINTS && next_row(&rows);)
	{
		BlockNumber block = ItemPointerGetBlockNumber(
			(ItemPointer) DatumGetPointer(rows.slot->tts_values[0]));

		if (block != previous &&
			(!needs_contradiction || page_contradicts_map(table, block)))
			complaints = complain(complaints, block, message);
		previous = block;
	}
	tuplestore_end(rows.store);
	return complaints;
}

/* The blocks are the table's, not the map's. */
List *
bgv_amcheck_check_map(Oid table)
{
	List *complaints = check_map_with("pg_check_visible", table, true,
									  "is marked all-visible, but is not");

	return complaints != NIL
			   ? complaints
			   : check_map_with("pg_check_frozen", table, false,
								"is marked all-frozen, but is not");
}

/* Damage is raised as an error. */
void
bgv_amcheck_check_index(Oid index, Oid access_method)
{
	Oid function = index_checker(access_method);
	Datum yes = BoolGetDatum(true);

	if (get_func_nargs(function) == 1)
		OidFunctionCall1(function, ObjectIdGetDatum(index));
	else if (get_func_nargs(function) == 2)
		OidFunctionCall2(function, ObjectIdGetDatum(index),
						 /* heapallindexed */ yes);
	else
		OidFunctionCall3(function, ObjectIdGetDatum(index), yes,
						 /* checkunique */ yes);
}
