"""A service that takes corrections, with a memory for each customer: uvicorn app:app"""

from contextlib import asynccontextmanager
from hashlib import sha256
from typing import Annotated

from fastapi import Depends, FastAPI, Header, HTTPException
from pydantic import BaseModel

from claude_flow import AsyncAgentExecutor, InvalidInputError

executor = AsyncAgentExecutor()


@asynccontextmanager
async def lifespan(app):
    async with executor:
        yield


app = FastAPI(lifespan=lifespan)


def customers_database(x_customer: Annotated[str, Header()]):
    return f"memories/{sha256(x_customer.encode()).hexdigest()}.db"  # A digest is a safe name.


Database = Annotated[str, Depends(customers_database)]


class Question(BaseModel):
    text: str


class Correction(BaseModel):
    task_id: str
    note: str


@app.post("/ask")
async def ask(question: Question, database: Database):
    try:
        result = await executor.execute(
            agent="coder",
            task=question.text,
            memory_database=database,
            memory_domain="questions",
            memory_learning="verified",
            retry_on_error=True,
            timeout=60_000,
        )
    except InvalidInputError as error:
        raise HTTPException(422, str(error)) from error
    if not result.success:
        raise HTTPException(502, result.error_kind)
    return {"answer": result.output, "task_id": result.task_id}


@app.post("/correct", status_code=204)
async def correct(correction: Correction, database: Database):
    try:
        await executor.feedback(
            correction.task_id, False, correction.note, memory_database=database
        )
    except InvalidInputError as error:
        raise HTTPException(422, str(error)) from error
