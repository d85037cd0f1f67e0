constants:
  BRANDS: [Alder, Brisk, Corvo, Dovetail, Everly, Fennel]
  GOODS: [blanket, candle, cooler, folding chair, flashlight, jug, napkin set, picture frame, speaker, tablecloth,
    thermos, towel, tray, umbrella, vase]

collections:
  products: {}
  carts: {key: owner, noun: cart of}
  orders: {}
  wishes: {key: product_id, noun: wish for product}

data:
  - create: accounts
    if: has_every_app
    values:
      app: "'shop'"
      username: me.email
      password: f'{pick(ADJECTIVES)}-{pick(NOUNS)}-{randint(100, 999)}'
  - create: products
    each: sample([f'{brand} {good}' for brand in BRANDS for good in GOODS], scaled(20, 36)) if has_every_app else []
    values:
      name: item
      price: randint(300, 2500) / 100
      rating: randint(25, 50) / 10
      stock: randint(4, 30)
  - {create: carts, if: has_every_app, values: {owner: me.email, items: []}}
  - {create: wishes, each: "sample(products, 4)", values: {product_id: item.id}}
  - create: orders
    each: sample(products, 3)
    values:
      items: [{product_id: item.id, name: item.name, quantity: 1}]
      total: item.price
      address_name: "'Home'"
      card_id: cards[1].id
      date: add_days(today, -1 - 9 * index)
      status: "'delivered' if index else 'placed'"

x-shared:
  - &token {type: string, description: From this app's login.}
  - &auth {authenticate: args.access_token, realm: shop, as: user}
  - &page_index {type: integer, minimum: 0, default: 0, description: From 0.}
  - &page_limit {type: integer, minimum: 1, maximum: 20, default: 5}
  - &paginate {page: found, number: args.page_index + 1, size: args.page_limit, as: result}
  - &query {type: string, default: "", description: Puts the best matches first. It leaves nothing out.}
  - &product {product_id: integer, name: string, price: number, rating: number, stock: integer}
  - &products {type: array, items: {properties: *product}}
  - &items {type: array, items: {properties: {product_id: integer, name: string, quantity: integer}}}
  - &get_product {get: products, key: args.product_id, as: product}
  - &my_cart {get: carts, key: user.username, as: cart}
  - &add_up_the_cart
    let: {total: "round(sum([line.quantity * p.price for line in cart.items for p in products if p.id == line.product_id]), 2)"}

tools:
  shop__login:
    description: Logs in to shop, and returns the token that its other tools need.
    input: {username: {type: string, description: Your supervisor's email.}, password: string}
    output: {access_token: string, token_type: string, message: string}
    steps:
      - login: accounts
        realm: shop
        where: "[it.app, it.username, it.password] == ['shop', args.username, args.password]"
        as: token
    reply: {access_token: token, token_type: "'Bearer'"}

  shop__logout:
    description: Ends the session of a token.
    input: {access_token: *token}
    output: {message: string}
    steps:
      - *auth
      - logout: args.access_token

  shop__search_products:
    description: The products on sale, by name. Pages after the last are empty.
    input: {access_token: *token, query: *query, page_index: *page_index, page_limit: *page_limit}
    output: *products
    steps:
      - *auth
      - {find: products, query: args.query, fields: [name], rank: true, sort: name, as: found}
      - *paginate
    reply: result.items

  shop__show_product:
    description: One product.
    input: {access_token: *token, product_id: integer}
    output: *product
    steps: [*auth, *get_product]
    reply: product

  shop__show_cart:
    description: What is in your cart, and what it costs.
    input: {access_token: *token}
    output: {items: *items, total: number}
    steps: [*auth, *my_cart, *add_up_the_cart]
    reply: {items: cart.items, total: total}

  shop__add_to_cart:
    description: Puts a product in your cart. To change its quantity, remove it first.
    input: {access_token: *token, product_id: integer, quantity: {type: integer, minimum: 1, default: 1}}
    output: {message: string}
    steps:
      - *auth
      - *my_cart
      - *get_product
      - require: args.product_id not in [line.product_id for line in cart.items]
        code: duplicate
        about: entry for product {args.product_id}
      - {require: product.stock >= args.quantity, code: insufficient, about: "stock of product {args.product_id}"}
      - update: cart
        set: {items: "it.items + [{'product_id': product.id, 'name': product.name, 'quantity': args.quantity}]"}
    summary: {verb: added, about: "product {args.product_id}"}

  shop__remove_from_cart:
    description: Takes a product out of your cart.
    input: {access_token: *token, product_id: integer}
    output: {message: string}
    steps:
      - *auth
      - *my_cart
      - require: args.product_id in [line.product_id for line in cart.items]
        code: not_found
        about: entry for product {args.product_id}
      - {update: cart, set: {items: "[line for line in it.items if line.product_id != args.product_id]"}}
    summary: {verb: removed, about: "product {args.product_id}"}

  shop__place_order:
    description: Orders everything in your cart, and empties it.
    input:
      access_token: *token
      card_id: {type: integer, description: From the supervisor app's show_payment_cards.}
      address_name: {type: string, description: From the supervisor app's show_addresses.}
    output: {order_id: integer, total: number, message: string}
    steps:
      - *auth
      - *my_cart
      - {require: len(cart.items) > 0, code: wrong_state, about: cart}
      - {get: addresses, key: args.address_name}
      - {get: cards, key: args.card_id, as: card}
      - *add_up_the_cart
      - {require: card.available >= total, code: insufficient, about: "balance of card {args.card_id}"}
      - {update: card, set: {available: "round(it.available - total, 2)"}}
      - update: lookup(products, 'id', item.product_id)
        each: cart.items
        set: {stock: it.stock - item.quantity}
      - create: orders
        as: order
        values:
          items: cart.items
          total: total
          address_name: args.address_name
          card_id: args.card_id
          date: profiles[0].today
          status: "'placed'"
      - {update: cart, set: {items: []}}
    reply: {order_id: order.id, total: total}
    summary: {verb: created, about: "order {order.id}"}

  shop__list_orders:
    description: Your orders, newest first. Pages after the last are empty.
    input: {access_token: *token, page_index: *page_index, page_limit: *page_limit}
    output:
      type: array
      items:
        properties:
          order_id: integer
          items: *items
          total: number
          address_name: string
          card_id: integer
          date: string
          status: {enum: [placed, delivered, cancelled]}
    steps: [*auth, {find: orders, sort: -date, as: found}, *paginate]
    reply: result.items

  shop__cancel_order:
    description: Cancels an order that has not been delivered, and refunds it.
    input: {access_token: *token, order_id: integer}
    output: {status: string, message: string}
    steps:
      - *auth
      - {get: orders, key: args.order_id, as: order}
      - {require: order.status == 'placed', code: wrong_state, about: "order {args.order_id}"}
      - {get: cards, key: order.card_id, as: card}
      - {update: card, set: {available: "round(it.available + order.total, 2)"}}
      - update: lookup(products, 'id', item.product_id)
        each: order.items
        set: {stock: it.stock + item.quantity}
      - {update: order, set: {status: "'cancelled'"}}
    reply: order

  shop__show_wish_list:
    description: The products on your wish list. Pages after the last are empty.
    input: {access_token: *token, page_index: *page_index, page_limit: *page_limit}
    output: *products
    steps:
      - *auth
      - {find: products, where: "it.id in [wish.product_id for wish in wishes]", sort: name, as: found}
      - *paginate
    reply: result.items

  shop__add_to_wish_list:
    description: Puts a product on your wish list.
    input: {access_token: *token, product_id: integer}
    output: {message: string}
    steps: [*auth, *get_product, {create: wishes, values: {product_id: args.product_id}}]
    summary: {verb: added, about: "wish for product {args.product_id}"}

  shop__remove_from_wish_list:
    description: Takes a product off your wish list.
    input: {access_token: *token, product_id: integer}
    output: {message: string}
    steps: [*auth, {get: wishes, key: args.product_id, as: wish}, {delete: wish}]
    summary: {verb: removed, about: "wish for product {args.product_id}"}
