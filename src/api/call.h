/*
 * call.h
 *	  What every SQL-callable function needs.
 */
#ifndef BGV_CALL_H
#define BGV_CALL_H

#include "fmgr.h"

#include "state/finding.h"

extern void bgv_call_begin(FunctionCallInfo fcinfo);
extern void bgv_call_begin_set(FunctionCallInfo fcinfo);
extern void bgv_call_add_row(FunctionCallInfo fcinfo, const BgvRow *row);
extern void bgv_call_add_values(FunctionCallInfo fcinfo, Datum *values);
extern void bgv_call_add_finding(FunctionCallInfo fcinfo,
								 const BgvFinding *finding);
extern Datum bgv_call_result(FunctionCallInfo fcinfo, const BgvRow *row);
extern void bgv_call_require(FunctionCallInfo fcinfo, int argument,
							 const char *name);
extern void bgv_call_open_finding(FunctionCallInfo fcinfo, BgvFinding *finding);

#endif
